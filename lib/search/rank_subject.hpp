#pragma once

#include "check/subject/given.hpp"
#include "search/ranks.hpp"

namespace distop {

// A user's function as the judge sees it, through copies of its ranks' blocks.
class RankSubject final : public LiveSubject {
 public:
  // It starts with the plan's inputs and incoming gradients. `dtypes` are those that the outputs
  // must have, as the framework names them.
  RankSubject(const Plan& plan, Ranks& ranks, Words dtypes);

  const WholeTensors& loaded() const { return loaded_; }
  const HostBlocks& blocks() const { return blocks_; }
  // Takes what a pass has returned. Returns whether all of it can be compared.
  bool take(Direction direction, const std::vector<RankResult>& results);
  // A gradient of None counts as zeros. Where those are wrong, this says that it is missing.
  void blame_missing_gradients(std::vector<Check>& checks) const;

  bool shows(ValueId value) const override { return blocks_.contains(value); }
  const Unreadable* unreadable(ValueId value) const override;
  void read(const std::vector<BlockPart>& parts) override { read_parts(blocks_, parts); }
  void write(const std::vector<BlockPart>& parts) override { write_parts(plan(), blocks_, parts); }
  void run(Direction direction) override;

 private:
  void take_result(const NamedValue& named, const std::string& dtype, const RankResult& result);

  Ranks& ranks_;
  Words dtypes_;
  WholeTensors loaded_;
  HostBlocks blocks_;
  std::map<ValueId, Unreadable> unreadable_;
  std::map<int, std::vector<Index>> without_gradient_;  // by input: the ranks
};

}  // namespace distop
