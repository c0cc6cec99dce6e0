#include "backend/launch/processes.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <csignal>
#include <map>

#include "backend/launch/posix.hpp"

namespace seqplan {
namespace {

constexpr std::chrono::seconds grace(2);
constexpr int answer_descriptor = 3;
constexpr int could_not_start = 127;

class LinePipe {
 public:
  explicit LinePipe(std::function<void(const std::string&)> take) : take_(std::move(take)) {
    std::array<int, 2> ends{};
    checked(pipe2(ends.data(), O_CLOEXEC), "open a pipe");
    read_end_ = Descriptor(ends[0]);
    const Descriptor low(ends[1]);
    // Out of the way of the numbers that a child moves it to.
    write_end_ = Descriptor(checked(fcntl(low.number(), F_DUPFD_CLOEXEC, answer_descriptor + 1), "open a pipe"));
  }

  [[nodiscard]] int write_end() const { return write_end_.number(); }

  // Returns whether there was anything.
  bool read_some(int wait_ms) {
    pollfd waiting{.fd = read_end_.number(), .events = POLLIN};
    if (poll(&waiting, 1, wait_ms) <= 0) return false;
    std::array<char, 1 << 16> block{};
    const ssize_t size = read(read_end_.number(), block.data(), block.size());
    for (ssize_t index = 0; index < size; ++index) {
      if (block.at(index) == '\n') {
        take_(std::exchange(line_, ""));
      } else {
        line_ += block.at(index);
      }
    }
    return size > 0;
  }

 private:
  std::function<void(const std::string&)> take_;
  Descriptor read_end_;
  Descriptor write_end_;
  std::string line_;
};

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

class Children {
 public:
  Children() = default;
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  Children(Children&&) = delete;
  Children& operator=(Children&&) = delete;
  ~Children() {
    for (const auto& [id, index] : running_) kill(id, SIGKILL);
    for (const auto& [id, index] : running_) waitpid(id, nullptr, 0);
  }

  void start(std::vector<std::string> command, std::vector<std::string> variables, int answers, int errors) {
    // The first of two variables with the same name is the one that counts.
    for (char** inherited = environ; *inherited != nullptr; ++inherited) variables.emplace_back(*inherited);
    const std::vector<char*> arguments = pointers_to(command);
    const std::vector<char*> environment = pointers_to(variables);
    const pid_t parent = getpid();
    const pid_t child = checked(fork(), "start " + command.front());
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() == parent && dup2(errors, STDOUT_FILENO) >= 0 && dup2(errors, STDERR_FILENO) >= 0 &&
          dup2(answers, answer_descriptor) >= 0) {
        execve(arguments.front(), arguments.data(), environment.data());
      }
      _exit(could_not_start);
    }
    running_.emplace(child, static_cast<int>(running_.size()));
  }

  [[nodiscard]] bool any_running() const { return !running_.empty(); }
  [[nodiscard]] const std::optional<ProcessFailure>& failure() const { return failure_; }

  void reap() {
    std::erase_if(running_, [&](const auto& child) {
      int status = 0;
      if (waitpid(child.first, &status, WNOHANG) == 0) return false;
      // A signal is a cause, and an exit status may be only its effect on another rank.
      if (WIFSIGNALED(status) && !std::exchange(saw_signal_, true)) {
        failure_ = {child.second, fmt::format("was killed by signal {}", WTERMSIG(status))};
      } else if (status != 0 && !failure_) {
        failure_ = {child.second, fmt::format("ended with status {}", WEXITSTATUS(status))};
      }
      return true;
    });
  }

 private:
  std::map<pid_t, int> running_;
  std::optional<ProcessFailure> failure_;
  bool saw_signal_ = false;
};

}  // namespace

std::optional<ProcessFailure> run_processes(const std::vector<std::string>& command,
                                            const std::vector<std::vector<std::string>>& variables,
                                            const ProcessReport& report) {
  LinePipe answers(report.answer);
  LinePipe errors(report.error);
  const auto read_all = [&](int wait_ms) {
    while (errors.read_some(0) || answers.read_some(std::exchange(wait_ms, 0))) {
    }
  };
  Children children;
  for (const std::vector<std::string>& own : variables)
    children.start(command, own, answers.write_end(), errors.write_end());

  auto last_well = std::chrono::steady_clock::now();
  while (children.any_running() && std::chrono::steady_clock::now() - last_well < grace) {
    read_all(10);
    children.reap();
    if (!children.failure()) last_well = std::chrono::steady_clock::now();
  }
  read_all(0);
  return children.failure();
}

}  // namespace seqplan
