// Layouts as frameworks print them.
#include "support.hpp"

namespace distop {
namespace {

std::string on_two_axes(const std::string& layout) {
  return reshard(R"("shape": [8, 6], "mesh": {"dp": 2, "tp": 3}, )" + layout);
}

std::string meaning_of(const std::string& layout) {
  const std::string text = to_text(*Planned(on_two_axes(layout)).tensor("x").layout);
  return text.substr(text.find("}: ") + 3);
}

void expect_all_mean(const std::string& meaning, const char* key, const Words& values) {
  for (const std::string& value : values)
    EXPECT_EQ(meaning_of(fmt::format(R"("{}": {})", key, value)), meaning) << value;
}

TEST(Printed, PlacementsOfPyTorchPaddleAndOneFlow) {
  expect_all_mean("dim 0 by axis dp, 3 replicas", "placements",
                  {R"x("S(0)R")x", R"x("(Shard(dim=0), Replicate())")x", R"x("[Shard(-2), R]")x",
                   R"x(["s0", "r"])x", R"x(["split(dim=0)", "broadcast"])x", R"x("S(0), B")x",
                   R"x("(oneflow.sbp.split(dim=0), oneflow.sbp.broadcast)")x"});
  expect_all_mean("dim 1 by axis tp, partial sum on axis dp", "placements",
                  {R"x("P(sum)S(1)")x", R"x("PS(1)")x", R"x("(Partial(sum), Shard(dim=1))")x",
                   R"x("[Partial(reduce_type=SUM), Shard(dim=1)]")x", R"x(["partial_sum", "S1"])x",
                   R"x(["dist.Partial(dist.ReduceType.kRedSum)", "dist.Shard(1)"])x",
                   R"x("(_MaskPartial(offset_shape=torch.Size([5, 3]), offset_dim=0), S(1))")x",
                   R"x("MaskP(sum, torch.Size([5, 3]), 0)S(1)")x"});
  expect_all_mean("dim 0 by axes [dp, tp] (strided(3), then chunk)", "placements",
                  {R"x("(_StridedShard(dim=0, sf=3), Shard(dim=0))")x", R"x("_S(0, 3)S(0)")x",
                   R"x(["_StridedShard(-2, split_factor=3)", "S0"])x",
                   R"x("[Shard(dim=0, split_factor=3), Shard(dim=0)]")x"});
  expect_all_mean("dim 0 by axes [tp, dp]", "placements",
                  {R"x("S(0)[1]S(0)[0]")x",
                   R"x("[Shard(dim=0, shard_order=1), Shard(dim=0, shard_order=0)]")x"});
  expect_all_mean("partial avg on axis tp, 2 replicas", "placements", {R"x("RP(avg)")x"});
}

TEST(Printed, PartitionSpecsOfJax) {
  expect_all_mean("dim 0 by axes [tp, dp]", "spec",
                  {R"x([["tp", "dp"]])x", R"x([[1, 0], null])x", R"x("P(('tp', 'dp'),)")x",
                   R"x("jax.sharding.PartitionSpec((\"tp\", \"dp\"), None)")x"});
  expect_all_mean("dim 1 by axis dp, partial sum on axis tp", "spec",
                  {R"x("P(None, 'dp', unreduced={'tp'})")x", R"x([null, "dp"], "partial": "tp")x",
                   R"x("PartitionSpec(None, ('dp',), unreduced=frozenset({'tp'}))")x"});
  expect_all_mean("6 replicas", "spec",
                  {"[]", R"x("P()")x", R"x("P(None, reduced = {'tp'}, unreduced=frozenset())")x"});
}

TEST(Printed, NamesServeWhereverNumbersDo) {
  EXPECT_EQ(meaning_of(R"("dims_mapping": [-1, "tp"], "partial": ["dp"])"),
            "dim 1 by axis tp, partial sum on axis dp");
  for (const char* grid : {R"(, "mesh": {"dp": 2, "tp": 3})", R"(, "partition": [2, 3])", ""}) {
    const Planned gather(fmt::format(R"({{"op": "all_gather", "params": {{"over": "tp"}},
        "mesh": {{"dp": 2, "tp": 3}}, "inputs": {{"x": {{"local_shape": [1]{}}}}}}})",
                                     grid));
    EXPECT_EQ(gather.tensor("y").layout->local_shape(0), Dims{3});
    EXPECT_EQ(failures(gather.run()), "");
  }
}

TEST(Printed, WhatCannotBeReadIsRefusedWithItsPlaceAndACure) {
  const std::vector<std::pair<const char*, const char*>> refusals = {
      {R"x("spec": ["dp", "pt"])x", R"(bad_value at inputs.x.spec[1]: *no axis "pt"*)"},
      {R"x("spec": ["dp", "dp"])x", "bad_layout at inputs.x.spec[1]: mesh axis dp is used twice."},
      {R"x("spec": "P('dp', unreduced={'dp'})")x", "bad_layout at *used twice."},
      {R"x("spec": [null, null, "dp"])x", "ndim_mismatch at inputs.x.spec: *"},
      {R"x("spec": "P('dp' None)")x", "bad_value at inputs.x.spec: must be a list such as*"},
      {R"x("spec": "P(UNCONSTRAINED,)")x", "unsupported at *"},
      {R"x("spec": [], "placements": "RR")x", "bad_layout at *Keep one."},
      {R"x("placements": "P('dp', None)")x", R"(bad_value at *goes in "spec".)"},
      {R"x("placements": "P()")x", R"(ndim_mismatch at *{dp: 2, tp: 3}*goes in "spec".)"},
      {R"x("placements": "_S(0, 0)R")x", "bad_value at inputs.x.placements: must be a placement*"},
      {R"x("placements": ["RR", "R"])x", "bad_value at inputs.x.placements[0]: *"},
      {R"x("placements": "_NormP(sum, 2)R")x", "unsupported at *norm*"},
      {R"x("placements": "_S(0, 2)R", "sizes": [[4, 4], null])x",
       "bad_layout at inputs.x.sizes[0]: *"},
      {R"x("placements": ["S0.R", "R"])x", "bad_value at inputs.x.placements[0]: *"},
      {R"x("placements": "S(0)[1]S(0)")x", "bad_layout at *each needs one*"},
      {R"x("placements": "S(0)[1]S(0)[1]")x", "bad_layout at *no two the same."},
      {R"x("spec": "P(unreduced={'dp'}, unreduced={'tp'})")x", "bad_value at inputs.x.spec: *"},
      {R"x("spec": "NamedSharding(mesh=Mesh('dp': 2), spec=P('dp',))")x",
       "bad_value at *Paste only*"},
      {R"x("spec": "(Shard(dim=0), Replicate())")x", R"(bad_value at *go in "placements".)"},
      {R"x("split": "strided")x", "bad_value at inputs.x.split: *strided(n)*"},
      {R"x("split": "cyclic(0)")x", "bad_value at inputs.x.split: *"},
      {R"x("split": [null, "zigzg"])x", R"(bad_value at inputs.x.split[1]: *"zigzag"?*)"},
      {R"x("split": ["zigzag"])x", "ndim_mismatch at inputs.x.split: *"}};
  for (const auto& [layout, pattern] : refusals) {
    const std::string refusal = refusal_of([json = on_two_axes(layout)] { Planned{json}; });
    EXPECT_TRUE(glob_matches(pattern, refusal)) << refusal;
  }
}

}  // namespace
}  // namespace distop
