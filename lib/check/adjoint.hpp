#pragma once

#include "check/adjoint_sums.hpp"
#include "check/expected/case_reference.hpp"

namespace distop {

// A tile as the adjoint test takes it: of each element, the replica that is farthest from right. So
// no wrong replica hides behind another.
class FarthestReplica {
 public:
  FarthestReplica(const BlockMap& map, const Box& tile, const Array& want)
      : is_alone_(map.replicas() == 1), tile_(tile), want_(&want), got_(want) {}

  void include(const Block& part, const CombinedBlock& block);
  Array take() && { return std::move(got_); }

 private:
  bool is_alone_;
  Box tile_;
  const Array* want_;
  Array got_;
};

// What one of the subject's inputs holds at present.
enum class InputState { as_given, zeros, direction };

// The adjoint test of one tensor x of a live subject: <J v, dy> against <v, dx>. Where tensors are
// too large to hold, v is kept in the blocks of dx once those are judged.
//
// In a chain, J is that of the steps which read x, and dy is what they really got. By the chain
// rule, the tests of all tensors add up to that of the whole chain.
class AdjointTest {
 public:
  AdjointTest(CaseReference& reference, int tensor);

  // A tile of dx: as the subject holds it, and as it should be.
  void add_gradient(const reference::Patch& tile, const Array& got,
                    const reference::Estimate& want);

  // All judges call the rest. J v comes from the subject's own forward pass where the case is one
  // op of few inputs that is linear in x, and from the reference's derivative otherwise.
  bool takes_forward_pass() const { return cofactors_.has_value(); }
  // It reads the gradients of the tensors that follow, so it comes before their own tests.
  void use_derivative();
  // It overwrites all inputs and outputs.
  void use_forward_pass(const WholeTensors& loaded, std::vector<InputState>& inputs);
  // On the first judge.
  Check check();

 private:
  const Tensor& tensor() const { return reference_->plan().tensors[index_]; }
  reference::Reader direction() const;
  void add_output(const Tensor& y, const reference::Reader& dy, const reference::Patch& tile,
                  const reference::Estimate& jv);
  void derive_step(int s);
  void derive_within(const Reading& source, const Box& place);
  void give_inputs(LiveSubject& subject, const WholeTensors& loaded,
                   std::vector<InputState>& inputs) const;
  bool is_cofactor(int input) const { return std::ranges::count(*cofactors_, input) > 0; }

  CaseReference* reference_;
  int index_;
  const BlockReader* dx_;
  std::optional<Array> whole_v_;
  FillGenerator noise_;
  std::optional<std::vector<int>> cofactors_;  // the inputs that multiply x
  AdjointSums sums_;
};

}  // namespace distop
