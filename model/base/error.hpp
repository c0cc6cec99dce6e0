// Bad input. Anything else that is thrown means that seqplan itself failed.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace seqplan {

class InputError : public std::runtime_error {
 public:
  explicit InputError(const std::string& mistake);
  explicit InputError(std::vector<std::string> mistakes);

  // One line each: where it is, what is wrong and what would work.
  [[nodiscard]] const std::vector<std::string>& mistakes() const { return mistakes_; }

 private:
  std::vector<std::string> mistakes_;
};

}  // namespace seqplan
