// Starts the processes of one node, and lets none outlive the call, or the caller.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace seqplan {

// Where a child writes its answers. Its own standard output joins the errors, since NCCL logs there.
constexpr const char* answer_path = "/dev/fd/3";

struct ProcessReport {
  std::function<void(const std::string&)> answer;  // for each line
  std::function<void(const std::string&)> error;   // likewise
};

struct ProcessFailure {
  int index = 0;
  std::string how;  // "was killed by signal 9"
};

// Runs `command` once for each list of NAME=VALUE, which is added to this process's variables. When one fails, the rest
// get a few seconds to say why, and are then killed.
std::optional<ProcessFailure> run_processes(const std::vector<std::string>& command,
                                            const std::vector<std::vector<std::string>>& variables,
                                            const ProcessReport& report);

}  // namespace seqplan
