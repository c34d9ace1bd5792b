#include "check/subject/gathered.hpp"

namespace distop {
namespace {

// What the root tells another process.
struct Order {
  std::optional<Direction> pass;  // none once the root is done
  bool has_failed = false;        // the root, in that case
  std::vector<ValueId> given = {};
  std::string elements = {};  // of the process's blocks of those
};

struct OrderHead {
  std::optional<Direction> pass;
  bool has_failed;
  std::size_t given_bytes;
};

// What comes before the elements.
std::string preamble_of(const Order& order) {
  const std::string given = to_bytes(order.given);
  return to_bytes<OrderHead>({{order.pass, order.has_failed, given.size()}}) + given;
}

// All processes call it, and the root gives a message for each.
Order scatter_orders(World& world, const std::vector<std::string>& messages) {
  std::string bytes = world.scatter({messages.begin(), messages.end()});
  const OrderHead head = from_bytes<OrderHead>(bytes.substr(0, sizeof(OrderHead)))[0];
  std::vector<ValueId> given = from_bytes<ValueId>(bytes.substr(sizeof head, head.given_bytes));
  bytes.erase(0, sizeof head + head.given_bytes);
  return {head.pass, head.has_failed, std::move(given), std::move(bytes)};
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

// By process. The elements of its blocks come value by value, and in the order of their ranks.
std::vector<std::string> messages_of(const Executor& executor, const HostBlocks& blocks,
                                     const Order& order) {
  std::vector<std::string> messages(executor.world().size(), preamble_of(order));
  for (const ValueId value : order.given) {
    const Mesh& mesh = executor.plan().values[value].layout->mesh;
    for (Index n = 0; n < mesh.size(); ++n) {
      const Index position = mesh.position_by_rank(n);
      messages[executor.world().owner(mesh.rank_at(position))] +=
          to_bytes(blocks.at(value)[position].values);
    }
  }
  return messages;
}

// All processes call it, and the root gets what the pass has made.
HostBlocks carry_out(Executor& executor, const Order& order) {
  executor.attempt([&] {
    const std::vector<double> elements = from_bytes<double>(order.elements);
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

// Returns the last one.
Order follow_orders(Executor& executor) {
  for (;;) {
    Order order = scatter_orders(executor.world(), {});
    if (!order.pass) return order;
    try {
      carry_out(executor, order);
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
  Order last;
  if (world.is_root()) {
    failure.attempt([&] { use(subject); });
    last.has_failed = failure.has_failed();
    scatter_orders(world, messages_of(executor, {}, last));
  } else {
    last = follow_orders(executor);
  }
  if (last.has_failed) world.together([&] { failure.throw_if_failed(); });
}

void GatheredSubject::write(const std::vector<BlockPart>& parts) {
  write_parts(plan(), blocks_, parts);
  for (const BlockPart& part : parts) unsent_.insert(part.value);
}

void GatheredSubject::run(Direction direction) {
  Order order{.pass = direction};
  for (const ValueId value : values_of_pass(plan(), direction).given) {
    if (unsent_.erase(value) > 0) order.given.push_back(value);
  }
  const Order own = scatter_orders(executor_->world(), messages_of(*executor_, blocks_, order));
  for (auto& [value, blocks] : carry_out(*executor_, own)) blocks_[value] = std::move(blocks);
}

}  // namespace distop
