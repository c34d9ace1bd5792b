#pragma once

#include "report/case_json.hpp"

// The parts of a case's report.
namespace distop {

inline Json json_of(const Dims& dims) { return std::vector<Index>(dims.begin(), dims.end()); }
inline Json json_of(const Box& box) {
  return {{"start", json_of(box.start)}, {"shape", json_of(box.shape)}};
}
inline Json count_of(double count) {
  return count < 9e18 ? Json(static_cast<Index>(count)) : Json(count);
}
inline Json json_of(const Traffic& traffic) {
  return {{"messages", traffic.messages}, {"bytes", count_of(traffic.bytes)}};
}

Json tensors_json(const Plan& plan, const Detail& detail);
Json tensor_json(const Plan& plan, const Tensor& tensor, const Detail& detail);

Json stage_json(const Plan& plan, const Stage& stage);
// The stages, the steps, the load, the estimate and the warnings.
void add_costs(Json& json, const Plan& plan, const Costs& costs, const Detail& detail);
// [from, to, bytes] for each pair of ranks, over both passes.
Json traffic_matrix(const Plan& plan);

}  // namespace distop
