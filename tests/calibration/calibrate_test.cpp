#include "calibration/calibrate.hpp"

#include <fmt/format.h>

#include <random>

#include "calibration/validate.hpp"
#include "model/base/text.hpp"
#include "model/scenario/load.hpp"
#include "tests/support/matchers.hpp"
#include "tests/support/scenarios.hpp"

namespace seqplan::test {
namespace {

const std::string links_header = "op,gpus,nodes,bytes,time_us\n";
const std::string attention_header = "pass,seq_q,seq_kv,batch,heads,kv_heads,head_dim,causal,time_us\n";

// Factors that lie evenly within 3% of 1, the same on every platform.
class Noise {
 public:
  double operator()() { return 0.97 + 0.06 * real(static_cast<Count>(random_() % 1000)) / 1000; }

 private:
  std::minstd_rand random_{7};
};

ScenarioLoader loader_with(const Settings& settings) {
  return [settings](const Settings& more) { return scenario_with(llama_64k() + settings + more); };
}

Calibration calibrated(const std::string& text, const Settings& settings = {}) {
  Measurements measurements;
  measurements.add(text, "t.csv", {}, 8);
  return calibrate(loader_with(settings)({}), measurements, loader_with(settings));
}

// From 8 bytes to 1 GiB. A rank puts `share` of the bytes on a link of that rate.
std::string sweep(const std::string& setup, double latency_us, double share, double gb_per_s, Count largest = 1 << 30) {
  Noise noise;
  std::string text;
  for (Count bytes = 8; bytes <= largest; bytes *= 2) {
    text += fmt::format("{},{},{}\n", setup, bytes, (latency_us + real(bytes) * share / gb_per_s / 1e3) * noise());
  }
  return text;
}

// Half of an H100's 989 TFLOP/s, and 30 us. Every shape fills whole waves of its 132 SMs.
std::string attention_at_half_peak() {
  Noise noise;
  std::string text = attention_header;
  for (const Count heads : {33, 66}) {
    for (Count length = 512; length <= 65536; length *= 2) {
      const double flops = 4.0 * 128 * real(heads * length * length);
      text += fmt::format("forward,{0},{0},1,{1},{1},128,false,{2}\n", length, heads, (30 + flops / 494.5e6) * noise());
    }
  }
  return text;
}

Prediction predicted_with(const Calibration& calibration, const Settings& settings) {
  Scenario scenario = scenario_with(llama_64k() + settings);
  use_calibration(scenario, parse_profile(to_toml(calibration.tables), "p.toml"));
  return predict(scenario, Engine::analytical);
}

double range_width(const Prediction& result) { return result.range.length() / result.time(); }

TEST_CASE("rows of one query fit decoding, and leave the forward kernel alone") {
  // 40 us, and keys of 512 bytes at half of an H100's 3,350 GB/s.
  const auto time_us = [](Count keys) { return 40 + real(keys) * 8 * 512 / 1675e3; };
  Noise noise;
  std::string text = attention_header;
  for (Count keys = 128; keys <= 1 << 20; keys *= 2)
    text += fmt::format("forward,1,{},1,32,8,128,true,{}\n", keys, time_us(keys) * noise());
  const Calibration calibration = calibrated(text);
  CHECK(calibration.tables.size() == 1);
  CHECK(calibration.tables.contains("decode.h100-sxm.bf16"));
  const Prediction result = predicted_with(calibration, {"workload.seq_len=1", "workload.cached_tokens=299999",
                                                         "workload.pass=forward", "software.cuda_graphs=true"});
  CHECK(result.time().value() * 1e6 == about(time_us(300'000), 0.05));
}

TEST_CASE("a link's latency and rate are recovered within 5% from a noisy sweep that starts at 8 bytes") {
  struct Case {
    std::string setup;
    std::string table;
    double share;
    double nominal;
  };
  for (const Case& each : {Case{"sendrecv,2,2", "link.ib-ndr.send_receive", 1, 50},
                           Case{"alltoall,2,1", "link.nvlink4.all_to_all", 0.5, 450},
                           Case{"sendrecv,8,1", "link.nvlink4.send_receive", 1, 450},
                           Case{"all_gather,2,1", "link.nvlink4.ring", 0.5, 450}}) {
    for (const double efficiency : {0.2, 0.7}) {
      INFO(each.setup, " at ", efficiency);
      const Calibration result =
          calibrated(links_header + sweep(each.setup, 25, each.share, each.nominal * efficiency));
      const auto& figures = result.tables.at(each.table).figures;
      CHECK(figures.at("efficiency") == about(efficiency, 0.05));
      CHECK(figures.at("latency_us") == about(25, 0.05));
      CHECK(result.fits.front().held_back->median < 0.04);
    }
  }
}

TEST_CASE("a kernel's rate is recovered within 5%, and only that pass changes") {
  const Calibration result = calibrated(attention_at_half_peak());
  CHECK(result.tables.size() == 1);
  CHECK(result.tables.at("kernel.h100-sxm.fa3.forward").figures.at("efficiency") == about(0.5, 0.05));
  // No row has another head size.
  CHECK_FALSE(result.tables.at("kernel.h100-sxm.fa3.forward").figures.contains("softmax_flops"));
  CHECK(listed(result.uncalibrated) == Mentions{"backward attention"});
  const Settings backward{"workload.pass=backward"};
  CHECK(predicted_with(result, backward).time() == predicted_with({}, backward).time());
  // 32 heads x 65,536^2 pairs of 512 FLOPs.
  CHECK(predicted_with(result, {"workload.pass=forward", "mask.causal=false"}).time().value() ==
        about(7.037e13 / 494.5e12, 0.05));
}

TEST_CASE("a GEMM's rate is recovered within 5%") {
  Noise noise;
  std::string text = "dtype,m,n,k,time_us\n";
  for (Count m = 1024; m <= 65536; m *= 2) {
    for (const Count k : {4096, 16384})
      text += fmt::format("bf16,{},16896,{},{}\n", m, k, 2 * 16896 * real(m * k) / 593.4e6 * noise());
  }
  CHECK(calibrated(text).tables.at("matrix.h100-sxm.bf16").figures.at("efficiency") == about(0.6, 0.05));
}

TEST_CASE("small messages fit the latency alone, and leave an earlier efficiency as it was") {
  const std::string small = links_header + sweep("sendrecv,2,2", 60, 1, 5, 1 << 16);
  const Calibration alone = calibrated(small);
  const ProfileTable& table = alone.tables.at("link.ib-ndr.send_receive");
  CHECK(table.figures.at("latency_us") == about(60, 0.05));
  for (const std::string rate : {"efficiency", "half_mib", "knee"}) CHECK_FALSE(table.figures.contains(rate));
  CHECK(listed(alone.notes) == Mentions{"too small"});

  Scenario scenario = scenario_with(llama_64k());
  use_calibration(scenario, calibrated(links_header + sweep("sendrecv,2,2", 25, 1, 15)).tables);
  Measurements more;
  more.add(small, "new.csv", {}, 8);
  const ProfileTable both = calibrate(scenario, more, loader_with({})).tables.at("link.ib-ndr.send_receive");
  CHECK(both.figures.at("efficiency") == about(0.3, 0.05));
  CHECK(both.figures.at("latency_us") == about(60, 0.05));
  CHECK(both.words.at("source") == Mentions{"of t.csv"});
}

TEST_CASE("fitting the same rows again changes nothing") {
  for (const std::string& text :
       {links_header + sweep("sendrecv,8,1", 12, 1, 300) + sweep("all_reduce,16,2", 70, 15 / 64.0, 20),
        attention_header + "forward,8192,8192,1,32,8,128,true,1100\nforward,512,512,1,32,8,128,true,40\n",
        std::string("ring.degree,workload.seq_len,time_ms\n8,8k,2\n4,8k,1.5\n8,64k,32\n")}) {
    const ProfileTables first = parse_profile(to_toml(calibrated(text).tables), "first.toml");
    Scenario scenario = scenario_with(llama_64k());
    use_calibration(scenario, first);
    Measurements again;
    again.add(text, "t.csv", {}, 8);
    CHECK(to_toml(calibrate(scenario, again, loader_with({})).tables) == to_toml(first));
  }
}

TEST_CASE("sends and all-to-all inside a node each follow their own rows") {
  const Calibration result =
      calibrated(links_header + sweep("sendrecv,8,1", 20, 1, 360) + sweep("alltoall,8,1", 20, 7 / 8.0, 180));
  CHECK(result.tables.at("link.nvlink4.send_receive").figures.at("efficiency") == about(0.8, 0.05));
  CHECK(result.tables.at("link.nvlink4.all_to_all").figures.at("efficiency") == about(0.4, 0.05));
}

TEST_CASE("groups that ran side by side shared their NIC") {
  const Calibration result =
      calibrated("groups," + links_header + sweep("8,sendrecv,2,2", 20, 1, 5), {"internode.nics_per_node=1"});
  CHECK(result.tables.at("link.ib-ndr.send_receive").figures.at("efficiency") == about(0.8, 0.05));
}

TEST_CASE("rows in fp32 or of another GPU are left out") {
  // 2 x 8,192^3 FLOPs at 60% of 989 TFLOP/s take 1,853 us.
  const Calibration result = calibrated(
      "device,dtype,m,n,k,time_us\nNVIDIA H100 80GB HBM3,bf16,8192,8192,8192,1853\n"
      "cuda:0,fp32,8192,8192,8192,22000\nNVIDIA "
      "A100-SXM4-80GB,bf16,8192,8192,8192,4500\nh200,bf16,8192,8192,8192,1500\n");
  CHECK(result.fits.front().rows == 1);
  CHECK(result.notes.size() == 2);
}

TEST_CASE("an outlier is named, and does not move the fit") {
  const Calibration result =
      calibrated(links_header + "sendrecv,2,2,268435456,90000\n" + sweep("sendrecv,2,2", 25, 1, 30));
  REQUIRE(result.fits.front().outliers.size() == 1);
  CHECK(result.fits.front().outliers.front().origin == "t.csv:2");
  CHECK(result.tables.at("link.ib-ndr.send_receive").figures.at("efficiency") == about(0.6, 0.05));
}

TEST_CASE("impossible rows are refused by their line") {
  const auto refusal = [](const std::string& text, const Settings& settings = {}) {
    return refusal_by([&] { calibrated(text, settings); });
  };
  // 1 GB in 10 ms is 100 GB/s, twice a 400 Gb/s NIC.
  CHECK(refusal(links_header + "sendrecv,2,2,8,9\nsendrecv,2,2,1000000000,10000\n") ==
        Mentions{"t.csv:3: this is impossible"});
  CHECK(refusal(links_header + "sendrecv,2,2,1000000000,10000\n") == Mentions{"needs 2 times"});
  // Eight pairs over four NICs get 25 GB/s each.
  CHECK(refusal(links_header + "pair_exchange,16,2,1000000000,25000\n") == "accepted");
  CHECK(refusal(links_header + "pair_exchange,16,2,1000000000,25000\n", {"internode.nics_per_node=4"}) ==
        Mentions{"impossible"});
  CHECK(refusal(attention_header + "forward,65536,65536,1,32,32,128,false,50000\n") ==
        Mentions{"above the H100's peak"});
  CHECK(refusal("dtype,m,n,k,time_us\nbf16,8192,8192,8192,500\n") == Mentions{"t.csv:2: this is impossible"});
  CHECK(refusal("ring.degree,time_ms\n8,0.1\n") == Mentions{"t.csv:2: this is impossible"});
  CHECK(refusal(links_header + "alltoall,16,1,1024,50\n") == Mentions{"nodes of 8"});
  CHECK(refusal(links_header + sweep("sendrecv,2,2", 1e9, 1, 1e-6)) == Mentions{"no physical curve"});
}

TEST_CASE("an all-reduce calibrates the rings only where it shows that they are slow") {
  // A bus bandwidth of 480 GB/s, as reduction in the switch reaches on links of 450.
  const Calibration quick = calibrated(links_header + sweep("all_reduce,8,1", 30, 1.75, 480));
  CHECK(quick.tables.at("all_reduce.nvlink4").figures.at("efficiency") == about(480.0 / 450, 0.05));
  CHECK_FALSE(quick.tables.contains("link.nvlink4.ring"));
  const Calibration slow = calibrated(links_header + sweep("all_reduce,8,1", 30, 1.75, 90));
  CHECK(slow.tables.at("link.nvlink4.ring").figures.at("efficiency") == about(0.2, 0.05));
}

TEST_CASE("a what-if keeps the efficiencies and widens the range, and other hardware falls back with a note") {
  const Calibration result = calibrated(attention_at_half_peak());
  const Settings forward{"workload.pass=forward"};
  const Prediction same = predicted_with(result, forward);
  CHECK(range_width(same) < 0.12);
  CHECK(range_width(same) < range_width(predicted_with({}, forward)));

  const Prediction doubled = predicted_with(result, forward + Settings{"gpu.peak=1978 TFLOP/s"});
  CHECK(doubled.time() / same.time() == about(0.5, 0.01));
  CHECK(range_width(doubled) > 2 * range_width(same));

  for (const std::string other : {"gpu.preset=b200", "software.kernel=fa2"}) {
    const Prediction fallen = predicted_with(result, forward + Settings{other});
    CHECK(fallen.time() == predicted_with({}, forward + Settings{other}).time());
    CHECK(listed(texts_of(fallen.notes)) == Mentions{"falls back"});
  }
}

TEST_CASE("a calibrated link follows its nominal rate, and not another fabric") {
  const Calibration result = calibrated(links_header + sweep("alltoall,8,1", 20, 7 / 8.0, 45));
  const Settings ulysses{"ulysses.degree=8", "workload.pass=forward"};
  const auto moving = [&](const Calibration& calibration, const Settings& more) {
    const Breakdown time = predicted_with(calibration, ulysses + more).breakdown;
    return (time.exposed + time.hidden).value();
  };
  // Each rank sends 140 MiB, in four exchanges.
  CHECK(moving(result, {}) == about(140 * 0x1p20 / 45e9 + 80e-6, 0.05));
  CHECK(moving(result, {"intranode.bandwidth=900 GB/s"}) == about(140 * 0x1p20 / 90e9 + 80e-6, 0.05));
  CHECK(moving(result, {"cluster.preset=dgx-a100"}) == moving({}, {"cluster.preset=dgx-a100"}));
  CHECK(listed(texts_of(predicted_with(result, ulysses + Settings{"cluster.preset=dgx-a100"}).notes)) ==
        Mentions{"nvlink3 falls back"});
}

TEST_CASE("whole runs fit the host's cost, which a key in the scenario still overrides") {
  // So short that only the host counts. A ring of P makes P attention calls, P - 1 hops and merges, and 2 conversions.
  const Settings tiny{"workload.seq_len=64", "workload.pass=forward", "mask.causal=false", "ring.layout=contiguous",
                      "software.message_cost=0"};
  std::string text = "ring.degree,time_ms\n";
  for (int ranks = 2; ranks <= 8; ++ranks) text += fmt::format("{},{}\n", ranks, 3 * ranks * 0.2);
  const Calibration result = calibrated(text, tiny);
  // The preset has 13 us.
  CHECK(result.tables.at("runs.seqplan.host").figures.at("factor") == about(200.0 / 13, 0.05));
  const Settings ring = tiny + Settings{"ring.degree=4"};
  CHECK(predicted_with(result, ring).time().value() == about(2.4e-3, 0.05));
  CHECK(predicted_with(result, ring + Settings{"software.host_cost=1 ms"}).time().value() == about(12e-3, 0.05));
  CHECK(listed(texts_of(predicted_with(result, ring + Settings{"software.preset=yunchang"}).notes)) ==
        Mentions{"yunchang falls back"});
}

TEST_CASE("a kernel beside an exchange gives the slowdown") {
  // For the exchange's 600 us the kernel does 400 us of work.
  const Calibration result = calibrated(
      "running,gpus,nodes,tokens,sent_bytes,time_us\n"
      "kernel,2,1,8,8,1000\nexchange,2,1,8,8,600\nboth,2,1,8,8,1200\n"
      "kernel,2,1,8,9,1000\nexchange,2,1,8,9,1200\nboth,2,1,8,9,1400\n"
      "kernel,2,1,9,9,2000\nexchange,2,1,9,9,2400\nboth,2,1,9,9,2800\n");
  CHECK(result.tables.at("overlap.h100-sxm").figures.at("slowdown") == about(0.5, 0.1));
}

TEST_CASE("FP4 GEMMs calibrate a curve of their own, on a GPU that has FP4") {
  // 30% of a B200's 9,000 TFLOP/s.
  std::string text = "dtype,m,n,k,quantises,time_us\n";
  for (const double m : {8192, 16384, 32768}) {
    for (const double k : {8192, 16384, 32768})
      text += fmt::format("nvfp4,{},16384,{},false,{}\n", m, k, 2 * m * 16384 * k / 2700e6);
  }
  const Calibration result = calibrated(text, {"cluster.preset=dgx-b200"});
  CHECK(result.tables.at("matrix.b200.fp4").figures.at("efficiency") == about(0.3, 0.05));
  CHECK(!calibrated(text + "bf16,4096,4096,4096,false,200\n").tables.contains("matrix.h100-sxm.fp4"));
}

TEST_CASE("a stored profile of format 1, with every kind of table, opens whole") {
  const ProfileTables tables = parse_profile(R"(format = 1
kernel.h200.fa3.forward = {source = "a", efficiency = 0.7, launch_us = 9, block_steps = 1, softmax_flops = 99, tail = 1, split = 0.5}
matrix.h200.fp8 = {efficiency = 0.6, launch_us = 5, tile_depth = 50, tail = 0.3, unhidden = 0.1, quantising = 1.6, nominal_tflops = 989}
streaming.h200 = {efficiency = 0.8, launch_us = 3, spread = 0.1, nominal_gb_per_s = 4800}
link.nvlink4.all_to_all = {efficiency = 0.8, latency_us = 6, peer_us = 0.2, half_mib = 5, knee = 0.6, congestion = 0, channel_share = 0.04}
all_reduce.nvlink4 = {efficiency = 1.1, latency_us = 5, peer_us = 1, half_mib = 4, knee = 0.5}
overlap.h200.slowdown = 0.13
step.h200.sustained = 0.9
software.megatron = {host_us = 12, message_us = 30, lost_overlap = 0.1}
)",
                                             "p.toml");
  std::size_t figures = 0;
  for (const auto& [name, table] : tables) figures += table.figures.size();
  CHECK(tables.size() == 8);
  CHECK(figures == 34);
}

TEST_CASE("a bad profile is refused with every mistake") {
  const auto refusal = [](const std::string& text) { return refusal_by([&] { parse_profile(text, "p.toml"); }); };
  CHECK(refusal("format = 2\n") == Mentions{"upgrade"});
  CHECK(refusal("[link.pcie.ring]\nefficiency = 0.5\n") == Mentions{"not a profile"});
  const std::string message =
      refusal("format = 1\n[link.pcie.ring]\nefficiency = 1.5\nlatency = 3\n[kernel.x.forward]\ntail = 1\n");
  for (const std::string part : {"p.toml:3", "p.toml:4", "latency_us", "p.toml:6"}) CHECK(message == Mentions{part});
}

TEST_CASE("validation scores errors, verdicts and winners, and keeps a refused row") {
  // Ideal kernels of 1 ms on one GPU, and links that take no time worth counting.
  const Settings ideal{"software.preset=ideal", "workload.pass=forward", "mask.causal=false",
                       "gpu.peak=70368.744177664 TFLOP/s", "intranode.bandwidth=900 TB/s"};
  const std::string text =
      "ulysses.degree,time_ms,fits,group\n1,1.25,true,a\n2,0.4,false,a\n2,0.5,,b\n4,0.625,,b\n3,1,,\n";
  const Validation all = validate(parse_csv(text, "r.csv").rows, loader_with(ideal), Engine::analytical);
  CHECK(all.refused == 1);
  CHECK(all.rows.back().error == Mentions{"r.csv:6: ulysses.degree"});
  // The errors are -20%, +25%, 0 and -60%.
  CHECK(all.time.median == about(0.225, 0.01));
  CHECK(all.bias == about(-0.1, 0.02));
  CHECK(all.right_verdicts == 1);
  CHECK(all.groups == 2);
  CHECK(all.winners_picked == 1);
  CHECK(all.regret == about(0.125));
}

}  // namespace
}  // namespace seqplan::test
