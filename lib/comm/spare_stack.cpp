#include "comm/spare_stack.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <cerrno>
#include <csignal>

namespace distop {

SpareStack::SpareStack() {
  stack_t stack{};
  sigaltstack(nullptr, &stack);
  if (stack.ss_flags != SS_DISABLE) return;
  memory_.reset(new (std::nothrow) Memory);
  stack = {.ss_sp = memory_.get(), .ss_flags = 0, .ss_size = sizeof(Memory)};
  if (memory_) sigaltstack(&stack, nullptr);
}

SpareStack::~SpareStack() {
  const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
  if (memory_) sigaltstack(&none, nullptr);
}

}  // namespace distop

// It takes the place of the C library's. A sanitizer has to do that itself, and lends its own
// stacks.
#ifndef DISTOP_SANITIZED
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int pthread_create(pthread_t* thread,
                                                             const pthread_attr_t* attributes,
                                                             void* (*routine)(void*),
                                                             void* argument) noexcept {
  struct Start {
    void* (*routine)(void*);
    void* argument;
  };
  const auto run = [](void* own) {
    const std::unique_ptr<Start> start(static_cast<Start*>(own));
    const distop::SpareStack spare;
    return start->routine(start->argument);
  };
  auto* start = new (std::nothrow) Start{routine, argument};
  if (start == nullptr) return EAGAIN;
  const auto create =
      reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  const int failure = create(thread, attributes, run, start);
  if (failure != 0) delete start;
  return failure;
}
#endif
