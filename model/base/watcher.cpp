#include "model/base/watcher.hpp"

#include <utility>

namespace seqplan {
namespace {

thread_local WorkContext context_of_thread;

}  // namespace

WorkContext WorkContext::current() { return context_of_thread; }

InContext::InContext(WorkContext context) : outer_(std::exchange(context_of_thread, context)) {}

InContext::~InContext() { context_of_thread = outer_; }

Progress::Progress(std::string_view task, Count total)
    : task_(task),
      total_(total),
      shown_to_(context_of_thread.in_task ? nullptr : context_of_thread.watcher),
      inside_({context_of_thread.watcher, true, context_of_thread.in_parallel}) {}

Progress::~Progress() {
  if (shown_to_ != nullptr) shown_to_->show({}, 0, 0);
}

void Progress::reached(Count done) const {
  if (shown_to_ != nullptr) shown_to_->show(task_, done, total_);
}

void stop_if_asked() {
  if (Watcher* watcher = context_of_thread.watcher; watcher != nullptr && watcher->wants_to_stop()) throw Interrupted();
}

}  // namespace seqplan
