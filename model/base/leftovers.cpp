#include "model/base/leftovers.hpp"

#include <set>

namespace seqplan {

struct LeftoversLock::Known {
  std::mutex mutex;
  std::set<std::filesystem::path> paths;
  std::set<std::filesystem::path, std::greater<>> folders_if_empty;  // inner ones first
};

// Never destroyed, since a signal may come while the program exits.
LeftoversLock::Known& LeftoversLock::known() {
  static auto* const known = new Known;
  return *known;
}

LeftoversLock::LeftoversLock() : known_(known()), lock_(known_.mutex) {}

void LeftoversLock::note(const std::filesystem::path& path) { known_.paths.insert(path); }

void LeftoversLock::note_folder_if_empty(const std::filesystem::path& path) { known_.folders_if_empty.insert(path); }

void LeftoversLock::forget(const std::filesystem::path& path) {
  known_.paths.erase(path);
  known_.folders_if_empty.erase(path);
}

void remove_leftovers_for_good() {
  LeftoversLock::Known& known = LeftoversLock::known();
  known.mutex.lock();
  std::error_code ignored;
  for (const std::filesystem::path& path : known.paths) std::filesystem::remove_all(path, ignored);
  for (const std::filesystem::path& path : known.folders_if_empty) std::filesystem::remove(path, ignored);
}

}  // namespace seqplan
