#include "check/subject/gathered.hpp"

namespace distop {
namespace {

// What the root tells the others. The blocks of `given` follow.
struct Order {
  std::optional<Direction> pass;  // none once the root is done
  std::vector<ValueId> given;
};

void broadcast_order(World& world, Order& order) {
  std::string bytes = to_bytes(std::vector{order.pass}) + to_bytes(order.given);
  world.broadcast(bytes);
  order.pass = from_bytes<std::optional<Direction>>(bytes.substr(0, sizeof order.pass))[0];
  order.given = from_bytes<ValueId>(bytes.substr(sizeof order.pass));
}

// The values that a pass starts from, and those that it makes.
struct PassValues {
  std::vector<ValueId> given;
  std::vector<ValueId> made;
};

PassValues values_of_pass(const Plan& plan, Direction direction) {
  PassValues values;
  for (const Tensor& tensor : plan.tensors) {
    if (direction == Direction::forward) {
      std::vector<ValueId>& list = tensor.role == Tensor::Role::input ? values.given : values.made;
      list.push_back(tensor.value);
      continue;
    }
    if (tensor.incoming != no_value) values.given.push_back(tensor.incoming);
    if (tensor.gradient != tensor.incoming) values.made.push_back(tensor.gradient);
  }
  return values;
}

// By process: the elements of its blocks, value by value and in the order of their ranks.
std::vector<std::string> shares_of(const Executor& executor, const HostBlocks& blocks,
                                   const std::vector<ValueId>& values) {
  std::vector<std::string> shares(executor.world().size());
  for (const ValueId value : values) {
    const Mesh& mesh = executor.plan().values[value].layout->mesh;
    for (Index n = 0; n < mesh.size(); ++n) {
      const Index position = mesh.position_by_rank(n);
      shares[executor.world().owner(mesh.rank_at(position))] +=
          to_bytes(blocks.at(value)[position].values);
    }
  }
  return shares;
}

// All processes call it, and the root gets what the pass has made.
HostBlocks carry_out(Executor& executor, const Order& order,
                     const std::vector<std::string>& shares) {
  const std::string own = executor.world().scatter({shares.begin(), shares.end()});
  executor.attempt([&] {
    const std::vector<double> elements = from_bytes<double>(own);
    const double* next = elements.data();
    for (const ValueId value : order.given) {
      for (const LocalBlock& block : executor.storage().blocks(value)) {
        copy_in(executor.backend(), next, block.view);
        next += block.view.size();
      }
    }
  });
  executor.run(*order.pass);
  return gather_blocks(executor, values_of_pass(executor.plan(), *order.pass).made);
}

void follow_orders(Executor& executor) {
  for (;;) {
    Order order;
    broadcast_order(executor.world(), order);
    if (!order.pass) return;
    try {
      carry_out(executor, order, {});
    } catch (const Error&) {
      continue;  // all have got this error, and the root will end the case with it
    }
  }
}

}  // namespace

void GatheredSubject::with(Executor& executor, const std::vector<ValueId>& values,
                           const std::function<void(GatheredSubject&)>& use) {
  World& world = executor.world();
  GatheredSubject subject(executor, gather_blocks(executor, values));
  DeferredFailure failure;
  if (world.is_root()) {
    failure.attempt([&] { use(subject); });
    Order done;
    broadcast_order(world, done);
  } else {
    follow_orders(executor);
  }
  world.together([&] { failure.throw_if_failed(); });
}

void GatheredSubject::write(const std::vector<BlockPart>& parts) {
  write_parts(plan(), blocks_, parts);
  for (const BlockPart& part : parts) unsent_.insert(part.value);
}

void GatheredSubject::run(Direction direction) {
  Order order{.pass = direction, .given = {}};
  for (const ValueId value : values_of_pass(plan(), direction).given) {
    if (unsent_.erase(value) > 0) order.given.push_back(value);
  }
  // Nothing may fail between the order and its blocks, or the others would wait for ever.
  const std::vector<std::string> shares = shares_of(*executor_, blocks_, order.given);
  broadcast_order(executor_->world(), order);
  for (auto& [value, blocks] : carry_out(*executor_, order, shares))
    blocks_[value] = std::move(blocks);
}

}  // namespace distop
