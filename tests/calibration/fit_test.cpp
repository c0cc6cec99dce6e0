#include "calibration/built_in_fit.hpp"
#include "calibration/fit/timed_rows.hpp"
#include "model/base/files.hpp"
#include "model/scenario/presets.hpp"
#include "tests/support/files.hpp"
#include "tests/support/matchers.hpp"
#include "tests/support/scenarios.hpp"

namespace seqplan::test {
namespace {

// Fits latency + size / rate to timings of 1, 2, 4 ... units.
std::vector<double> fit_line(const std::vector<double>& timings, Parameter rate = {10, 1, 100}) {
  std::vector<Observation> observations;
  observations.reserve(timings.size());
  for (const double timing : timings) observations.push_back({timing});
  return fit_least_squares({{1, 0, 50}, rate}, observations, [&](std::span<const double> parameters) {
    std::vector<double> predicted(timings.size());
    for (int row = 0; row < std::ssize(timings); ++row) predicted[row] = parameters[0] + (1 << row) / parameters[1];
    return predicted;
  });
}

// Latency 5 and rate 40.
std::vector<double> exact_timings() {
  std::vector<double> timings(16);
  for (int row = 0; row < 16; ++row) timings[row] = 5 + (1 << row) / 40.0;
  return timings;
}

double number_in(const Entry& entry) {
  return entry.value.as<Count>() != nullptr ? real(*entry.value.as<Count>()) : *entry.value.as<double>();
}

TEST_CASE("least squares recovers the parameters behind exact timings") {
  const std::vector<double> fitted = fit_line(exact_timings());
  CHECK(fitted[0] == about(5, 0.01));
  CHECK(fitted[1] == about(40, 0.01));
}

TEST_CASE("one timing that is ten times too long barely moves a fit") {
  std::vector<double> timings = exact_timings();
  timings[14] *= 10;  // a plain fit of the logarithms would lose about a quarter of the rate
  CHECK(fit_line(timings)[1] == about(40, 0.03));
}

TEST_CASE("a parameter stays within its bounds, and at its prior if the data says nothing") {
  const double capped = fit_line(exact_timings(), {10, 1, 20})[1];
  CHECK(capped <= 20);
  CHECK(capped > 19.5);
  const std::vector<double> fitted = fit_least_squares(
      {{1, 0, 10}, {7, 0, 10}}, {{3}}, [](std::span<const double> parameters) { return std::vector{parameters[0]}; });
  CHECK(fitted[0] == about(3, 0.01));
  CHECK(fitted[1] == about(7));
}

TEST_CASE("errors are summarised by interpolated quantiles") {
  const ErrorSummary summary = summarise_errors({0.4, 0.1, 0.3, 0.2});
  CHECK(summary.median == about(0.25));
  CHECK(summary.p90 == about(0.37));
}

TEST_CASE("a link curve is recovered from rows in nccl-tests' terms") {
  // An all-to-all of 8 keeps an eighth of its bytes. These take 20 us, and the rest at half of 450 GB/s.
  std::string text = "op,gpus,nodes,bytes,time_us\n";
  for (Count bytes = 1 << 16; bytes <= 1 << 30; bytes *= 2)
    text += "alltoall,8,1," + std::to_string(bytes) + "," + std::to_string(20 + real(bytes) * 7 / 8 / 225e3) + "\n";
  std::vector<TimedRow<LinkCurve>> rows;
  for (const CsvRow& row : parse_csv(text, "links.csv"))
    rows.push_back(link_row(row, scenario_with({}), {}, Tier::fabric));
  const LinkCurve prior{.efficiency = 0.8, .latency_us = 8};
  const LinkCurve fitted = fit_curve(link_fields, prior, rows);
  CHECK(fitted.efficiency == about(0.5, 0.01));
  CHECK(fitted.latency_us == about(20, 0.01));
  CHECK(summarise_errors(held_out_errors(link_fields, prior, rows)).p90 < 0.01);
}

TEST_CASE("CSV cells are found by column, and a bad one is refused with its line") {
  const std::vector<CsvRow> rows = parse_csv("Label, time_us\r\n\r\n\"a, \"\"b\"\"\", 1.5\r\nc,fast\r\n", "t.csv");
  REQUIRE(rows.size() == 2);
  CHECK(rows[0].text("label") == "a, \"b\"");
  CHECK(rows[0].positive("time_us") == 1.5);
  CHECK(refusal_by([&] { static_cast<void>(rows[1].number("time_us")); }) == Mentions{"t.csv:4: time_us"});
  CHECK(refusal_by([&] { static_cast<void>(rows[0].text("bytes")); }) == Mentions{"bytes"});
  CHECK(refusal_by([] { parse_csv("a,b\n1\n", "t.csv"); }) == Mentions{"t.csv:2"});
}

TEST_CASE("the built-in profile is what the fit gives from the public timings") {
  const auto folder = shared_path("data");
  if (!folder) return;
  const auto rows_of = [&](const std::string& name) { return parse_csv(read_text_file(*folder / name), name); };
  const Entries fitted =
      parse_toml(fit_built_in_profile(rows_of("attention.csv"), rows_of("gemm.csv"), rows_of("links.csv")), "fit");
  const Entries built_in = parse_built_in("fitted.toml");
  REQUIRE(fitted.size() == built_in.size());
  for (std::size_t index = 0; index < fitted.size(); ++index) {
    INFO(fitted[index].key);
    CHECK(fitted[index].key == built_in[index].key);
    if (built_in[index].value.as<std::string>() != nullptr) {
      CHECK(to_bare_text(fitted[index].value) == to_bare_text(built_in[index].value));
      continue;
    }
    // Another compiler may round the third digit the other way.
    CHECK(number_in(fitted[index]) == about(number_in(built_in[index]), 0.02));
  }
}

}  // namespace
}  // namespace seqplan::test
