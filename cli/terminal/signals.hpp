#pragma once

namespace seqplan {

// From now on, Ctrl-C, SIGTERM, a hang-up and a closed pipe remove the temporary files and the progress line, and then
// end the program as that signal does. A signal that the program was started to ignore stays ignored.
// It is for main() alone, before any thread starts.
void end_cleanly_on_signals();

}  // namespace seqplan
