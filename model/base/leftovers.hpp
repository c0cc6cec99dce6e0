// The temporary files and folders that exist now, so that a program which a signal ends can remove them first.
#pragma once

#include <filesystem>
#include <mutex>

namespace seqplan {

// While one lives, remove_leftovers_for_good() waits. So a file is made or renamed, and noted, as one step.
class LeftoversLock {
 public:
  LeftoversLock();

  void note(const std::filesystem::path& path);
  void note_folder_if_empty(const std::filesystem::path& path);  // since others may put files in it
  void forget(const std::filesystem::path& path);

 private:
  struct Known;
  static Known& known();
  friend void remove_leftovers_for_good();

  Known& known_;
  std::lock_guard<std::mutex> lock_;
};

// Notes a path for as long as it lives.
class Leftover {
 public:
  explicit Leftover(std::filesystem::path path) : path_(std::move(path)) { LeftoversLock().note(path_); }
  Leftover(const Leftover&) = delete;
  Leftover& operator=(const Leftover&) = delete;
  ~Leftover() { LeftoversLock().forget(path_); }

 private:
  std::filesystem::path path_;
};

// Afterwards every LeftoversLock waits for ever, so the caller must end the program. Not for a signal handler.
void remove_leftovers_for_good();

}  // namespace seqplan
