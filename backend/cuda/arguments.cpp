#include "backend/cuda/arguments.hpp"

#include <fmt/format.h>
#include <getopt.h>

#include <algorithm>
#include <charconv>
#include <functional>

#include "model/base/error.hpp"
#include "model/base/text.hpp"

namespace seqplan::cuda {
namespace {

Count whole(const std::string& text, Count least, Count most) {
  Count value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && least <= value && value <= most) return value;
  throw InputError(fmt::format("\"{}\" is not a whole number from {} to {}", text, least, with_commas(most)));
}

Seconds seconds(const std::string& text) { return Seconds(real(whole(text, 1, 1'000'000))); }

// `names` are in the order of the enumeration.
template <class Enum>
Enum choice(const std::string& text, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, text);
  if (found == names.end()) throw InputError(fmt::format("\"{}\" is not {}", text, listed(names)));
  return static_cast<Enum>(found - names.begin());
}

Matmul matmul_of(const std::string& text) {
  const std::vector<std::string> parts = split(text, ',');
  if (parts.size() != 4) throw InputError(fmt::format("\"{}\" is not like bf16,4096,4096,1024", text));
  const auto side = [&](int index) { return whole(parts[index], 1, 1 << 24); };
  return {choice<Dtype>(parts[0], {"fp32", "fp16", "bf16", "fp8"}), side(1), side(2), side(3)};
}

struct Flag {
  const char* name;
  std::string_view value;  // empty if it takes none
  std::string_view help;
  std::function<void(Arguments&, const std::string&)> apply;
};

const std::vector<Flag>& flags() {
  using Text = const std::string&;
  const auto job = [](Job::Kind kind) {
    return [kind](Arguments& all, Text file) { all.jobs.push_back({kind, file}); };
  };
  static const std::vector<Flag> table{
      {"schedule", "FILE", "Time and check what `seqplan predict --schedule` wrote", job(Job::Kind::schedule)},
      {"kernels", "FILE", "The same for a schedule without exchanges, leaving out the host's time",
       job(Job::Kind::kernels)},
      {"matmul", "DTYPE,M,N,K", "Time a matrix product",
       [](Arguments& all, Text text) { all.jobs.push_back({.kind = Job::Kind::matmul, .matmul = matmul_of(text)}); }},
      {"self-send", "", "Check NCCL with one rank", job(Job::Kind::self_send)},
      {"speed", "FILE", "Compare one rank's or a ring's work, on one GPU, with bare library calls",
       job(Job::Kind::speed)},
      {"overlap", "FILE", "Time a step of a ring beside sends to the rank itself", job(Job::Kind::overlap)},
      {"describe", "", "Print the GPUs and the libraries' versions", [](Arguments& all, Text) { all.describe = true; }},
      {"check", "HOW", "auto (the default), whole, sampled, naive or none",
       [](Arguments& all, Text text) {
         all.run.check = choice<Check>(text, {"auto", "whole", "sampled", "naive", "none"});
       }},
      {"kernel", "NAME", "cudnn (the default) or naive",
       [](Arguments& all, Text text) { all.run.kernel = choice<AttentionKernel>(text, {"cudnn", "naive"}); }},
      {"seed", "N", "Of the random inputs (0)",
       [](Arguments& all, Text text) { all.run.seed = whole(text, 0, 1 << 30); }},
      {"repeats", "N", "Timed runs (10)",
       [](Arguments& all, Text text) { all.run.repeats = static_cast<int>(whole(text, 1, 1'000'000)); }},
      {"spans", "", "Time each operation too, in one more run", [](Arguments& all, Text) { all.run.spans = true; }},
      {"dump", "DIR", "Write the inputs and results as .npy files",
       [](Arguments& all, Text folder) { all.dump = folder; }},
      {"output", "FILE", "Append the answers to this file", [](Arguments& all, Text file) { all.output = file; }},
      {"deadline", "SECONDS", "End all ranks when none moves on for this long (120)",
       [](Arguments& all, Text text) { all.deadline = seconds(text); }},
      {"budget", "SECONDS", "Start no job after this long",
       [](Arguments& all, Text text) { all.budget = seconds(text); }},
      {"threads", "N", "Run N ranks in this process on one GPU, without NCCL",
       [](Arguments& all, Text text) { all.threads = static_cast<int>(whole(text, 1, 256)); }},
      {"share-gpu", "", "Let ranks share a GPU, through NCCL on loopback",
       [](Arguments& all, Text) { all.share_gpu = true; }},
      {"help", "", "Print this", [](Arguments& all, Text) { all.help = true; }},
  };
  return table;
}

}  // namespace

Arguments parse_arguments(int count, char** words) {
  std::vector<option> options;
  for (const Flag& flag : flags()) options.push_back({flag.name, flag.value.empty() ? no_argument : required_argument});
  options.emplace_back();

  Arguments arguments;
  opterr = 0;
  for (int index = 0, status = 0; (status = getopt_long(count, words, ":", options.data(), &index)) != -1;) {
    if (status == ':') throw InputError(fmt::format("{} needs a value", words[optind - 1]));
    if (status != 0) throw InputError("a flag is not known; see seqplan-gpu --help");
    const Flag& flag = flags()[index];
    try {
      flag.apply(arguments, optarg == nullptr ? "" : optarg);
    } catch (const InputError& error) {
      throw InputError(fmt::format("--{}: {}", flag.name, error.what()));
    }
  }
  if (optind < count) throw InputError(fmt::format("did you mean --schedule {}?", words[optind]));
  if (arguments.jobs.empty() && !arguments.describe && !arguments.help) {
    throw InputError("there is nothing to do; give --schedule FILE, or see seqplan-gpu --help");
  }
  if (arguments.dump) arguments.run.check = Check::whole;
  return arguments;
}

std::string usage() {
  std::string text =
      "Runs seqplan's schedules on NVIDIA GPUs. Start a process for each rank with srun, mpirun or torchrun, or let\n"
      "`seqplan run --device cuda` do it. Jobs run in the order given, and rank 0 answers each with a line.\n\n";
  for (const Flag& flag : flags())
    text += fmt::format("  --{:<20}{}\n", fmt::format("{} {}", flag.name, flag.value), flag.help);
  return text;
}

}  // namespace seqplan::cuda
