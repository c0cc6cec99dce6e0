// Neither library has a setting for this, and putting a handler back afterwards leaves a moment in which Ctrl-C ends
// the process. A shared library calls others through a table of addresses, so this changes a few entries of theirs.
#include "shield.hpp"

#include <fmt/format.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <map>
#include <mutex>
#include <span>
#include <string_view>

#include "model/base/watcher.hpp"

namespace seqplan {
namespace {

constexpr auto shielded_libraries =
    std::to_array<std::string_view>({"/libsimgrid", "/libCbc", "/libCgl", "/libClp", "/libOsi", "/libCoinUtils"});

std::mutex failure_mutex;
std::string failure;

// Others in the process may use the same libraries, and for them nothing changes.
bool is_our_work() { return WorkContext::current().watcher != nullptr; }

sighandler_t shielded_signal(int number, sighandler_t handler) {
  return is_our_work() ? SIG_DFL : std::signal(number, handler);
}

int shielded_sigaction(int number, const struct sigaction* action, struct sigaction* old) {
  return sigaction(number, is_our_work() ? nullptr : action, old);
}

int shielded_sigaltstack(const stack_t* stack, stack_t* old) {
  return sigaltstack(is_our_work() ? nullptr : stack, old);
}

std::terminate_handler shielded_set_terminate(std::terminate_handler handler) {
  return is_our_work() ? std::get_terminate() : std::set_terminate(handler);
}

// The caller can be neither returned to nor unwound.
[[noreturn]] void sleep_for_ever(const std::string& reason) {
  {
    const std::lock_guard lock(failure_mutex);
    failure = reason;
  }
  while (true) pause();
}

[[noreturn]] void shielded_abort() {
  if (is_our_work()) sleep_for_ever("SimGrid or CBC aborted");
  std::abort();
}

[[noreturn]] void shielded_exit(int status) {
  if (is_our_work()) sleep_for_ever(fmt::format("SimGrid or CBC exited with status {}", status));
  std::exit(status);
}

[[noreturn]] void shielded_assert_fail(const char* check, const char* file, unsigned line, const char* /*function*/) {
  const std::string reason = fmt::format("{}:{}: the check `{}` failed", file, line, check);
  if (is_our_work()) sleep_for_ever(reason);
  fmt::print(stderr, "{}\n", reason);
  std::abort();
}

using Address = Elf64_Addr;
static_assert(sizeof(Address) == sizeof(void*), "only 64-bit libraries are read");

template <class T>
T* at_address(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): the loader gives addresses as numbers
}

// Or 0, for a function that stays as it is.
Address replacement_for(std::string_view function) {
  static const std::map<std::string_view, Address> replacements{
      {"signal", reinterpret_cast<Address>(shielded_signal)},
      {"sigaction", reinterpret_cast<Address>(shielded_sigaction)},
      {"sigaltstack", reinterpret_cast<Address>(shielded_sigaltstack)},
      {"_ZSt13set_terminatePFvvE", reinterpret_cast<Address>(shielded_set_terminate)},
      {"abort", reinterpret_cast<Address>(shielded_abort)},
      {"exit", reinterpret_cast<Address>(shielded_exit)},
      {"__assert_fail", reinterpret_cast<Address>(shielded_assert_fail)}};
  const auto found = replacements.find(function);
  return found == replacements.end() ? 0 : found->second;
}

class LoadedLibrary {
 public:
  explicit LoadedLibrary(const dl_phdr_info& info) : base_(info.dlpi_addr) {
    for (const Elf64_Phdr& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
      const Address start = base_ + segment.p_vaddr;
      if (segment.p_type == PT_GNU_RELRO) read_only_ = {page_of(start), page_of(start + segment.p_memsz)};
      if (segment.p_type != PT_DYNAMIC) continue;
      for (const auto* entry = at_address<Elf64_Dyn>(start); entry->d_tag != DT_NULL; ++entry)
        dynamic_[entry->d_tag] = entry->d_un.d_val;
    }
  }

  void redirect_calls() {
    for (const auto& [start, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, std::pair{DT_RELA, DT_RELASZ}}) {
      for (const Elf64_Rela& entry : std::span(table<Elf64_Rela>(start), dynamic_[size] / sizeof(Elf64_Rela))) {
        const char* name = table<char>(DT_STRTAB) + table<Elf64_Sym>(DT_SYMTAB)[ELF64_R_SYM(entry.r_info)].st_name;
        if (const Address function = replacement_for(name); function != 0) store(base_ + entry.r_offset, function);
      }
    }
  }

 private:
  static Address page_of(Address address) { return address - (address % getpagesize()); }

  // Some loaders have added the base already.
  template <class T>
  const T* table(Elf64_Sxword tag) {
    const Address address = dynamic_[tag];
    return at_address<T>(address < base_ ? base_ + address : address);
  }

  void store(Address slot, Address value) const {
    void* page = at_address<void>(page_of(slot));
    const bool is_read_only = read_only_.first <= slot && slot < read_only_.second;
    if (is_read_only && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) return;
    *at_address<Address>(slot) = value;
    if (is_read_only) mprotect(page, 1, PROT_READ);
  }

  Address base_;
  std::pair<Address, Address> read_only_;
  std::map<Elf64_Sxword, Address> dynamic_;
};

int shield_if_listed(dl_phdr_info* library, std::size_t /*size*/, void* /*data*/) {
  const std::string_view path = library->dlpi_name;
  const std::string_view file = path.substr(std::min(path.rfind('/'), path.size()));
  if (std::ranges::any_of(shielded_libraries, [&](std::string_view name) { return file.starts_with(name); }))
    LoadedLibrary(*library).redirect_calls();
  return 0;
}

}  // namespace

void raise_shield() {
  static std::once_flag once;
  std::call_once(once, dl_iterate_phdr, shield_if_listed, nullptr);
}

std::string library_failure() {
  const std::lock_guard lock(failure_mutex);
  return failure;
}

}  // namespace seqplan
