// SimGrid and CBC are written to own their process: they install signal handlers, and abort when a check fails.
// This keeps both from the interpreter, on every thread that has a Watcher.
#pragma once

#include <string>

namespace seqplan {

void raise_shield();

// Why one of them gave up, or nothing. Its thread then sleeps for ever with the locks it held, so no more work can end.
std::string library_failure();

}  // namespace seqplan
