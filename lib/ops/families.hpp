#pragma once

#include <vector>

#include "plan/op_info.hpp"

namespace distop {

using Family = std::vector<OpInfo>;

Family repartition_ops();
Family halo_ops();
Family conv_ops();
Family pool_ops();
Family upsample_ops();
Family product_ops();
Family reduction_ops();
Family elementwise_ops();
Family rearranging_ops();
Family normalization_ops();
Family loss_ops();
Family reshape_ops();
Family einsum_ops();
Family scan_ops();
Family embedding_ops();
Family rope_ops();
Family attention_ops();
Family cross_entropy_ops();
Family collective_ops();

// Where an op has one input and one output, these are their places among its operands.
constexpr int only_x = 0;
constexpr int only_y = 1;

// As the least value of a parameter.
constexpr double any_number = -std::numeric_limits<double>::infinity();

inline ParamInfo padding_mode_param() {
  return {
      "padding_mode",          ParamKind::choices, "\"zeros\"", "what lies outside the tensor", 0,
      words_of(pad_mode_names)};
}

inline ParamInfo bias_param() { return {"bias", ParamKind::flag, "true", "whether b is added"}; }

inline Signature weighted_signature(const Params& params, Index /*given*/) {
  return with_weights(params["bias"].flag() ? Words{"x", "w", "b"} : Words{"x", "w"});
}

}  // namespace distop
