#include "invoke.hpp"
#include "model/base/files.hpp"

namespace seqplan::test {
namespace {

constexpr auto two_node_job =
    "[model]\npreset = 'llama-3.1-8b'\n[workload]\nkind = 'attention'\nseq_len = '16k'\npass = 'forward'\n"
    "[ring]\ndegree = 16\n[cluster]\npreset = 'dgx-h100'\nnodes = 2\n";
// 5 GB/s.
constexpr auto slow_sends =
    "op,gpus,nodes,bytes,time_us\nsendrecv,16,2,1000000,220\nsendrecv,16,2,10000000,2020\n"
    "sendrecv,16,2,100000000,20020\n";

TEST_CASE("a profile is used by its flag, or by a key that is relative to the scenario") {
  const ScratchFolder folder;
  const std::string plain = folder.write("plain.toml", two_node_job);
  const std::string job = folder.write("job.toml", std::string(two_node_job) + "calibration = 'my \"é\".toml'\n");
  const std::string profile = folder.path("my \"é\".toml");
  const nlohmann::json fit = json_of({"calibrate", job, folder.write("links.csv", slow_sends), "-o", profile});
  CHECK(fit["fits"][0]["table"] == "link.ib-ndr.send_receive");
  CHECK(read_text_file(profile) == Mentions{"3 rows of links.csv"});

  // 15 hops of 4 MiB.
  const double expected = 15 * (4 * 0x1p20 / 5e9 + 20e-6);
  CHECK(json_of({"predict", job})["time_s"] == about(expected, 0.08));
  CHECK(json_of({"predict", plain, "--calibration", profile})["time_s"] == about(expected, 0.08));
  CHECK(json_of({"predict", plain})["time_s"] < expected / 2);
  CHECK(invoke({"predict", plain, "--calibration", plain}).errors == Mentions{"not a profile"});
}

TEST_CASE("calibrating adds to the profile that the flag names") {
  const ScratchFolder folder;
  const std::string job = folder.write("job.toml", two_node_job);
  const std::string profile = folder.path("p.toml");
  json_of({"calibrate", job, folder.write("links.csv", slow_sends), "-o", profile});
  json_of({"calibrate", job, folder.write("mm.csv", "dtype,m,n,k,time_us\nbf16,8192,8192,8192,2000\n"), "--calibration",
           profile, "-o", profile});
  for (const std::string table : {"[link.ib-ndr.send_receive]", "[matrix.h100-sxm.bf16]"})
    CHECK(read_text_file(profile) == Mentions{table});
}

TEST_CASE("a failed fit leaves the old profile untouched, and no input is overwritten") {
  const ScratchFolder folder;
  const std::string job = folder.write("job.toml", two_node_job);
  const std::string profile = folder.write("p.toml", "old");
  const std::string bad = folder.write("bad.csv", std::string(slow_sends) + "sendrecv,16,2,1000000000,1\n");
  const Outcome outcome = invoke({"calibrate", job, bad, "-o", profile});
  CHECK(outcome.status == 2);
  CHECK(outcome.errors == Mentions{"bad.csv:5"});
  CHECK(read_text_file(profile) == "old");
  CHECK(invoke({"calibrate", job, folder.write("links.csv", slow_sends), "-o", job}).status == 2);
  CHECK(read_text_file(job) == two_node_job);
  CHECK(invoke({"calibrate", job, folder.path(), "-o", bad}).errors == Mentions{"one of the inputs"});
}

TEST_CASE("validate gives each row with its settings, and a summary") {
  const nlohmann::json answer = json_of(
      {"validate", example("loongtrain-64-gpus.toml"), example("loongtrain-64-gpus.csv"), "--engine", "analytical"});
  CHECK(answer["rows"].size() == 12);
  CHECK(answer["rows"][0]["settings"]["ring.degree"] == 64);
  CHECK(answer["rows"][0]["measured_s"] == about(0.086));
  // The published figures are the reference.
  CHECK(answer["summary"]["time_error_median"] < 0.06);
  CHECK(answer["summary"]["winners_picked"] == 2);
}

}  // namespace
}  // namespace seqplan::test
