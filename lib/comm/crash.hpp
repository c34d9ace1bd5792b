#pragma once

#include <optional>
#include <string>

#include "comm/spare_stack.hpp"

// A plugin's code runs in this process, and may end it at any moment, even with status 0.
namespace distop {

// While it lives, a fatal signal or a call of exit() ends the process with status 3 and a line on
// stderr. If there is a Witness, that gets some seconds first. There is one guard at a time.
class CrashGuard {
 public:
  CrashGuard();
  ~CrashGuard();
  CrashGuard(const CrashGuard&) = delete;
  CrashGuard& operator=(const CrashGuard&) = delete;

 private:
  SpareStack spare_;
};

// For one who ends the process on purpose.
void allow_exit();

// A thread that a plugin has left running may crash behind this one's back. This one then stands
// still too, so that its case is named and cannot pass.
void halt_if_crashed();

// A promise to look for an ending many times a second, from another thread than the one that makes
// this object. A thread that has crashed stands still meanwhile.
class Witness {
 public:
  Witness();
  ~Witness();
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;

  // Such as "crashed with signal 11 (Segmentation fault)". None while all is well, or if it befell
  // the thread of another Witness.
  std::optional<std::string> ending() const;
};

}  // namespace distop
