#include "check/movements.hpp"

#include "check/adjoint_sums.hpp"
#include "check/subject/given.hpp"

namespace distop {
namespace {

// One side of the identity, summed over this process's blocks. Every replica counts, and the root
// divides by their number.
struct MovedProduct {
  InnerProduct product;
  double elements = 0;

  void add(const double* a, const double* b, Index count) {
    product.add(a, b, count);
    elements += static_cast<double>(count);
  }
  void add(const MovedProduct& other) {
    product.merge(other.product);
    elements += other.elements;
  }
};

// A gradient may travel in another dtype than its tensor.
DType coarser_dtype(const Plan& plan, const Movement& movement) {
  const DType forward = plan.values[movement.forward.from].dtype;
  const DType backward = plan.values[movement.backward.from].dtype;
  return coarser_of(forward, backward);
}

class Trial {
 public:
  Trial(InPlaceSubject& subject, const Movement& movement)
      : subject_(subject),
        executor_(subject.executor()),
        plan_(subject.plan()),
        movement_(movement),
        v_(generator("v", movement.forward.from)) {}

  // <M v, u> and <v, M* u>.
  std::array<MovedProduct, 2> run() {
    const auto& [name, step, forward, backward] = movement_;
    std::array<MovedProduct, 2> sides;
    executor_.attempt([&] { give_fill(subject_, forward.from, map_of(forward.from), v_); });
    executor_.run(Direction::forward, forward.stages);
    // u may come to lie in the memory of M v, so that is read first.
    executor_.attempt([&] {
      sides[0] = multiply_with_u();
      load_u();
    });
    executor_.run(Direction::backward, backward.stages);
    executor_.attempt([&] { sides[1] = multiply_with_v(); });
    return sides;
  }

 private:
  BlockMap map_of(ValueId value) const { return {plan_, value, false}; }
  FillGenerator generator(const std::string& name, ValueId value) const {
    const bool is_coarse = is_16_bit(coarser_dtype(plan_, movement_));
    return {{is_coarse ? FillKind::integer : FillKind::wide_integer, 0, {}},
            plan_.values[value].dtype,
            plan_.source->seed,
            name};
  }

  void make(const FillGenerator& generator, const BlockMap& where, Index position, Range within) {
    made_.resize(within.length());
    where.make(generator, position, within, made_.data());
  }

  // Calls `visit(block, slab)` with each slab of u in `made_`. Each summand is random by itself.
  template <typename Visit>
  void for_each_slab_of_u(Visit visit) {
    const BlockMap where = map_of(movement_.backward.from);
    for (const LocalBlock& block : executor_.storage().blocks(movement_.backward.from)) {
      const FillGenerator u = generator(
          "u" + std::to_string(where.layout().summand_at(block.position)), movement_.backward.from);
      const auto make_slab = [&](const Box& slab, Range within) {
        make(u, where, block.position, within);
        visit(block, slab);
      };
      for_each_slab(whole_box(block.view.shape), slab_size(executor_.backend()), make_slab);
    }
  }

  MovedProduct multiply_with_u() {
    MovedProduct side;
    std::vector<double> got;
    for_each_slab_of_u([&](const LocalBlock& block, const Box& slab) {
      const View& moved = executor_.storage().find(movement_.forward.to, block.rank)->view;
      got.resize(made_.size());
      copy_out(executor_.backend(), moved.part(slab.start, slab.shape), got.data());
      side.add(got.data(), made_.data(), std::ssize(got));
    });
    return side;
  }

  void load_u() {
    for_each_slab_of_u([&](const LocalBlock& block, const Box& slab) {
      copy_in(executor_.backend(), made_.data(), block.view.part(slab.start, slab.shape));
    });
  }

  MovedProduct multiply_with_v() {
    const BlockMap where = map_of(movement_.backward.to);
    MovedProduct side;
    for (const LocalBlock& block : executor_.storage().blocks(movement_.backward.to)) {
      read_block(executor_.backend(), block.view, [&](Range within, const double* values) {
        make(v_, where, block.position, within);
        side.add(made_.data(), values, within.length());
      });
    }
    return side;
  }

  InPlaceSubject& subject_;
  Executor& executor_;
  const Plan& plan_;
  const Movement& movement_;
  FillGenerator v_;
  std::vector<double> made_;
};

// How many ranks repeat each product of the two sides.
std::array<double, 2> repeats(const Plan& plan, const Movement& movement) {
  const Layout& moved = *plan.values[movement.forward.to].layout;
  const Layout& home = *plan.values[movement.backward.to].layout;
  double both = 1;
  for (const Index axis : plan.values[movement.backward.from].layout->replica_axes()) {
    if (!moved.partial.contains(axis)) both *= static_cast<double>(moved.mesh.shape()[axis]);
  }
  return {both, static_cast<double>(home.mesh.extent(home.replica_axes()))};
}

// Sums of many ranks' numbers can outgrow the whole numbers that the dtype holds.
double rounding_of(const Plan& plan, const Movement& movement) {
  const DType dtype = coarser_dtype(plan, movement);
  const double unit = format_of(dtype).unit;
  const auto ranks = static_cast<double>(plan.values[movement.backward.from].layout->mesh.size());
  const double largest = is_16_bit(dtype) ? 4 : 1000;
  return ranks * largest * unit <= 1 ? 0 : unit * std::log2(ranks);
}

}  // namespace

std::vector<Check> test_movements(InPlaceSubject& subject) {
  Executor& executor = subject.executor();
  const Plan& plan = executor.plan();
  if (plan.movements.empty()) return {};
  std::vector<std::array<MovedProduct, 2>> own;
  own.reserve(plan.movements.size());
  for (const Movement& movement : plan.movements) own.push_back(Trial(subject, movement).run());
  executor.world().together([&] { executor.throw_if_failed(); });
  std::vector<std::array<MovedProduct, 2>> totals(own.size());
  for (const std::string& bytes : executor.world().gather(to_bytes(own))) {
    const auto theirs = from_bytes<std::array<MovedProduct, 2>>(bytes);
    for (std::size_t m = 0; m < own.size(); ++m) {
      for (const int side : {0, 1}) totals[m][side].add(theirs[m][side]);
    }
  }

  std::vector<Check> checks;
  if (!executor.world().is_root()) return checks;
  for (std::size_t m = 0; m < own.size(); ++m) {
    const Movement& movement = plan.movements[m];
    const std::array<double, 2> counts = repeats(plan, movement);
    const std::array sides{totals[m][0].product, totals[m][1].product};
    const long double scale = std::max(sides[0].scale() / counts[0], sides[1].scale() / counts[1]);
    const long double difference = sides[0].sum / counts[0] - sides[1].sum / counts[1];
    Check check = adjoint_check(movement.name, difference, scale,
                                rounding_of(plan, movement) * scale, plan.source->tolerance);
    check.aspect = "its movement alone";
    check.step = movement.step;
    check.elements = std::llround(totals[m][0].elements / counts[0]);
    // A collective has a movement for each shape of its groups. They make one check.
    const bool continues = m > 0 && plan.values[movement.forward.from].view_of != no_value &&
                           plan.movements[m - 1].step == movement.step;
    if (!continues) {
      checks.push_back(check);
      continue;
    }
    check.elements += checks.back().elements;
    if (check.passed && (!checks.back().passed || checks.back().residual > check.residual)) {
      checks.back().elements = check.elements;
    } else {
      checks.back() = check;
    }
  }
  return checks;
}

}  // namespace distop
