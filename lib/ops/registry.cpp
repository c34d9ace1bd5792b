#include "ops/registry.hpp"

#include "ops/families.hpp"

namespace distop {
namespace {

std::deque<OpInfo>& table() {
  static std::deque<OpInfo> ops = [] {
    std::deque<OpInfo> all;
    for (const auto family :
         {repartition_ops, halo_ops, conv_ops, pool_ops, upsample_ops, product_ops, reduction_ops,
          elementwise_ops, rearranging_ops, normalization_ops, loss_ops, reshape_ops, einsum_ops,
          scan_ops, embedding_ops, rope_ops, attention_ops, cross_entropy_ops, collective_ops}) {
      for (OpInfo& op : family()) all.push_back(std::move(op));
    }
    return all;
  }();
  return ops;
}

}  // namespace

const std::deque<OpInfo>& all_ops() { return table(); }

std::string plain_spelling(std::string_view name) {
  std::string text = lower_case(name);
  std::erase_if(text, [](char c) { return c == '_' || c == '-'; });
  if (text.ends_with("1d") || text.ends_with("2d") || text.ends_with("3d"))
    text.resize(text.size() - 2);
  return text;
}

const OpInfo* find_op(std::string_view name) {
  const auto found = std::ranges::find(table(), name, &OpInfo::name);
  return found == table().end() ? nullptr : &*found;
}

void register_plugin_op(OpInfo op) {
  op.from_plugin = true;
  const auto namesake = std::ranges::find(table(), op.name, &OpInfo::name);
  if (namesake == table().end()) {
    const std::string plain = plain_spelling(op.name);
    op.shadows_built_in = std::ranges::any_of(table(), [&](const OpInfo& other) {
      return other.yields_to_plugins &&
             (plain_spelling(other.name) == plain || std::ranges::count(other.aliases, plain) > 0);
    });
    table().push_back(std::move(op));
    return;
  }
  if (!namesake->yields_to_plugins)
    fail(Code::bad_value, "", "there is already an op named \"{}\".", op.name);
  op.shadows_built_in = true;
  *namesake = std::move(op);
}

}  // namespace distop
