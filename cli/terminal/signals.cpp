// CBC and SimGrid install handlers for SIGINT, and neither can be asked to stop. So the signals are blocked in every
// thread that does the work, and one more thread waits for them.
#include "cli/terminal/signals.hpp"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>
#include <thread>

#include "cli/terminal/progress_line.hpp"
#include "model/base/leftovers.hpp"

namespace seqplan {
namespace {

constexpr std::array ending_signals{SIGINT, SIGTERM, SIGHUP, SIGPIPE};

sigset_t awaited_signals;
sigset_t mask_at_start;
pthread_t waiting_thread;

void set_handler(int signal, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  sigaction(signal, &action, nullptr);
}

void set_handlers(void (*handler)(int)) {
  for (const int signal : ending_signals) {
    if (sigismember(&awaited_signals, signal) == 1) set_handler(signal, handler);
  }
}

// For SIGPIPE, which goes to the thread that wrote, and for threads that a library started before main().
[[noreturn]] void hand_signal_over(int signal) {
  pthread_kill(waiting_thread, signal);
  while (true) pause();
}

[[noreturn]] void wait_for_signal() {
  int signal = 0;
  while (sigwait(&awaited_signals, &signal) != 0) {
  }
  remove_leftovers_for_good();
  ProgressLine::clear_for_good();
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  set_handler(signal, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  // A library may put its own handler back in between.
  for (int attempt = 0; attempt < 100; ++attempt) {
    set_handler(signal, SIG_DFL);
    raise(signal);
  }
  // The first process of a container cannot die of its own signal.
  _exit(128 + signal);
}

// A mask outlives exec.
void restore_signals() {
  set_handlers(SIG_DFL);
  pthread_sigmask(SIG_SETMASK, &mask_at_start, nullptr);
}

}  // namespace

void end_cleanly_on_signals() {
  sigemptyset(&awaited_signals);
  for (const int signal : ending_signals) {
    struct sigaction before{};
    sigaction(signal, nullptr, &before);
    if (before.sa_handler != SIG_IGN) sigaddset(&awaited_signals, signal);
  }
  sigset_t blocked = awaited_signals;
  // A write beyond the limit on a file's size then fails as one to a full disk does.
  sigaddset(&blocked, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &blocked, &mask_at_start);
  try {
    std::thread thread(wait_for_signal);
    waiting_thread = thread.native_handle();
    thread.detach();
  } catch (const std::system_error&) {
    restore_signals();
    return;
  }
  set_handlers(hand_signal_over);
  pthread_atfork(nullptr, nullptr, restore_signals);
  sigset_t closed_pipe;
  sigemptyset(&closed_pipe);
  sigaddset(&closed_pipe, SIGPIPE);
  pthread_sigmask(SIG_UNBLOCK, &closed_pipe, nullptr);
}

}  // namespace seqplan
