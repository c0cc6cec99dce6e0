#include <fmt/format.h>

#include "calibration/files/measurements.hpp"
#include "model/base/files.hpp"
#include "model/base/text.hpp"
#include "tests/support/files.hpp"
#include "tests/support/matchers.hpp"
#include "tests/support/scenarios.hpp"

namespace seqplan::test {
namespace {

const std::string new_header =
    "#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n"
    "#   (B)  (elements)  (us)  (GB/s)  (GB/s)  (us)  (GB/s)  (GB/s)\n";

// 16 MB in 1 ms is 16 GB/s, and the bus bandwidth is that times `factor`.
std::string log_row(Count elements, const std::string& reduction, double factor, const std::string& in_place = "0") {
  return fmt::format("16000000 {} float {} -1 1000.0 16.00 {:.2f} 0 900.0 17.78 1.00 {}\n", elements, reduction,
                     16 * factor, in_place);
}

std::string rank_list(int ranks, int each) {
  std::string text = "# nThread 1 nGpus 1 minBytes 8\n";
  for (int rank = 0; rank < ranks; ++rank) {
    text += fmt::format("#  Rank {} Group 0 Pid 7 on host{} device {} [0x1b] NVIDIA H100\n", rank, rank / each,
                        rank % each);
  }
  return text;
}

Measurements read_log(const std::string& text, const std::string& name = "x.log", const LogHints& hints = {}) {
  Measurements all;
  all.add(text, name, hints, 8);
  return all;
}

std::string setup_in(const std::string& text, const std::string& name = "x.log", const LogHints& hints = {}) {
  std::string found;
  const std::string refusal = refusal_by([&] {
    const NcclSetup setup = *read_log(text, name, hints).tables.at(0).setup;
    found = fmt::format("{} {} {}", setup.op, setup.gpus, setup.nodes);
  });
  return found.empty() ? refusal : found;
}

TEST_CASE("old and new columns are read by their header, under any launcher's prefix") {
  const std::string old_layout =
      "#  size  count  type  redop  time  algbw  busbw  error  time  algbw  busbw  error\n"
      "host0:1:1 [0] NCCL INFO Channel 00/08 : 0 1 2\n"
      "16000000 4000000 float sum 1000.0 16.00 24.00 2e-07 900.0 17.78 26.67 1e-07\n";
  for (const std::string& table : {old_layout, new_header + log_row(4'000'000, "sum", 1.5)}) {
    for (const std::string prefix : {"", "[1,0]<stdout>:", " 0: ", "2026-01-28T14:50:17Z ", "[pod/a] 12:00:01 ",
                                     "worker-1  | ", "\x1b[36m(head, rank=0, pid=123)\x1b[0m "}) {
      std::string text;
      for (const std::string& line : split(rank_list(4, 2) + table + "# Avg bus bandwidth : 1\n", '\n'))
        text += prefix + line + "\r\n";
      INFO(text);
      const Measurements all = read_log(text);
      CHECK(setup_in(text) == "all_reduce 4 2");
      REQUIRE(all.tables.front().rows.size() == 1);
      CHECK(all.tables.front().rows.front().time()->value() == about(1e-3));
      CHECK(all.tables.front().device == "NVIDIA H100");
    }
  }
}

TEST_CASE("a bare table's operation and ranks follow from its columns, and the log says so") {
  CHECK(setup_in(new_header + log_row(4'000'000, "sum", 2 * 15 / 16.0)) == "all_reduce 16 2");
  CHECK(setup_in(new_header + log_row(500'000, "sum", 7 / 8.0)) == "reduce_scatter 8 1");
  CHECK(setup_in(new_header + log_row(500'000, "none", 7 / 8.0, "N/A")) == "alltoall 8 1");
  CHECK(setup_in(new_header + log_row(500'000, "none", 7 / 8.0), "all_gather_2x4.log") == "all_gather 8 2");
  CHECK(read_log(new_header + log_row(500'000, "sum", 7 / 8.0)).notes.front() == Mentions{"inferred reduce_scatter"});
}

TEST_CASE("what the columns cannot show comes from the file's name, or is asked for") {
  const std::string sendrecv = new_header + log_row(4'000'000, "sum", 1, "N/A");
  CHECK(setup_in(sendrecv) == Mentions{"x.log:1: the log lists no ranks"});
  CHECK(setup_in(sendrecv) == Mentions{"--gpus"});
  CHECK(setup_in(sendrecv, "nccl_N2_G4.log") == "sendrecv 8 2");
  CHECK(setup_in(sendrecv, "x.log", {.gpus = 4, .nodes = 4}) == "sendrecv 4 4");
  CHECK(setup_in(new_header + log_row(500'000, "none", 7 / 8.0)) == Mentions{"all_gather or alltoall; give --op"});
}

TEST_CASE("the nodes can be given where the hosts are containers, and not otherwise") {
  const std::string table = new_header + log_row(4'000'000, "sum", 1.5);
  CHECK(setup_in(rank_list(4, 1) + table, "x.log", {.nodes = 2}) == "all_reduce 4 2");
  CHECK(setup_in(rank_list(4, 2) + table, "x.log", {.nodes = 1}) == "all_reduce 4 2");
}

TEST_CASE("a table that contradicts itself or its flags is refused at the row") {
  CHECK(setup_in(new_header + log_row(500'000, "sum", 7 / 8.0), "x.log", {.op = "reduce_scatter", .gpus = 4}) ==
        Mentions{"x.log:3"});
  CHECK(setup_in(new_header + "16000000 500000 float sum -1 10.0 16.00 14.00 0 10.0 16.00 14.00 0\n") ==
        Mentions{"x.log:3: its size and time make 1600"});
}

TEST_CASE("a truncated log yields its complete rows and a warning") {
  const std::string whole = rank_list(4, 4) + new_header + log_row(4'000'000, "sum", 1.5);
  for (const std::string tail : {"", "32000000 8000000 float sum -1 20"}) {
    const Measurements all = read_log(whole + tail);
    CHECK(all.rows_of(Measured::links).size() == 1);
    CHECK(listed(all.notes) == Mentions{"cut short"});
  }
  CHECK(listed(read_log(whole + "# Avg bus bandwidth : 24\n").notes) != Mentions{"cut short"});
  CHECK(setup_in(rank_list(4, 4)) == Mentions{"ends before its first table"});
}

TEST_CASE("the public logs read as their index says") {
  const auto folder = shared_path("data/nccl-tests");
  if (!folder) return;
  const auto is_index = [](const CsvHeader& header) { return header.size() > 1 && header.front() == "file"; };
  const std::vector<CsvRow> index = parse_csv(read_text_file(*folder / "index.csv"), "index.csv", is_index).rows;
  CHECK(index.size() >= 16);
  for (const CsvRow& entry : index) {
    INFO(entry.text("file"));
    // Under a name that gives nothing away.
    const MeasuredTable table =
        read_log(read_text_file(*folder / entry.text("file"))).tables.at(entry.count("table", 0, 9));
    CHECK(table.setup->op == entry.text("op"));
    CHECK(table.setup->gpus == entry.number("ranks"));
    CHECK(table.setup->nodes == entry.number("nodes"));
    CHECK(std::ssize(table.rows) == entry.count("data_rows", 0, 999));
    CHECK(table.rows.back().number("bytes") == entry.number("last_size_bytes"));
    CHECK(table.rows.back().time()->value() == about(entry.number("last_oop_time_us") * 1e-6));
  }
}

}  // namespace
}  // namespace seqplan::test
