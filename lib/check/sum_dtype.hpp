#pragma once

#include "check/expected/case_reference.hpp"

namespace distop {

// Tests that a gradient which is to be summed in a wider dtype than its tensor's really was.
//
// A right program may round each rank's part to the tensor's dtype before it widens it. On a few
// ranks a sum in that dtype then errs hardly more, and no bound tells the two apart. Their digits
// do: a wide sum of narrow parts is a narrow number only about half of the time, and a narrow sum
// always is.
//
// There is no check unless several ranks add something to such a gradient. It needs whole tensors.
std::optional<Check> test_dtype_of_sum(CaseReference& reference, const Result& result,
                                       Backend& backend, const JudgeOptions& options);

}  // namespace distop
