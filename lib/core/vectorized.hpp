#pragma once

// Compiles a function for several instruction sets; the loader picks the best that the CPU has.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
#define DISTOP_VECTORIZED [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define DISTOP_VECTORIZED
#endif
