#include <numeric>

#include "reference/ops/attention/definition.hpp"
#include "reference/ops/families.hpp"

// Attention, and what programs often compute in its place.
namespace distop::reference {
namespace {

// Where a token lies among the ranks.
struct Seat {
  Index part = 0;
  Index place = 0;
};

// By query. Its part is that of the cut of q's sequence.
std::vector<Seat> seats_of(const Problem& problem) {
  std::vector<Seat> seats(problem.inputs[0][2]);
  for (const Shard& shard : problem.shards) {
    Seat seat;
    for (const Shard::Part& part : shard.parts[2]) seat.part = seat.part * part.count + part.index;
    for (const Range& range : shard.ranges[2]) {
      for (Index token = range.start; token < range.stop; ++token, ++seat.place)
        seats[token] = seat;
    }
  }
  return seats;
}

// Where keys and queries are the same tokens, a program cuts them alike.
bool is_self_attention(const Attention& op) {
  return op.mask.queries.size() == op.mask.keys.size();
}

void see_own_block(const Problem& problem, Attention& op) {
  if (!is_self_attention(op)) return;
  const std::vector<Seat> seats = seats_of(problem);
  for (std::size_t token = 0; token < seats.size(); ++token)
    op.mask.queries[token].document += seats[token].part * std::ssize(seats);
  op.mask.keys = op.mask.queries;
  op.mask.is_in_order = false;
}

void count_queries_from_zero(const Problem& problem, Attention& op) {
  const std::vector<Seat> seats = seats_of(problem);
  for (std::size_t token = 0; token < seats.size(); ++token)
    op.mask.queries[token].position = seats[token].place;
  op.mask.is_in_order = false;
}

void count_as_if_contiguous(const Problem& problem, Attention& op) {
  if (!is_self_attention(op)) return;
  const std::vector<Seat> seats = seats_of(problem);
  std::vector<Index> tokens(seats.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::stable_sort(tokens, {}, [&](Index token) { return seats[token].part; });
  for (Index n = 0; n < std::ssize(tokens); ++n) op.mask.queries[tokens[n]].position = n;
  op.mask.keys = op.mask.queries;
  op.mask.is_in_order = false;
}

void leave_gradients_unsummed(const Problem& problem, Attention& op) {
  if (!is_self_attention(op)) return;
  for (const Seat& seat : seats_of(problem)) op.owners.push_back(seat.part);
}

void align_at_the_end(const Problem& /*problem*/, Attention& op) {
  for (TokenMask::Token& query : op.mask.queries)
    query.position += std::ssize(op.mask.keys) - std::ssize(op.mask.queries);
  op.mask.is_in_order = false;
}

TokenMask without_window(TokenMask mask) {
  mask.window = std::ssize(mask.queries) + std::ssize(mask.keys);
  return mask;
}

// A failure shrinks to such a length, where two mistakes give the same.
bool would_a_wider_window_hide_nothing(const TokenMask& mask) {
  const TokenMask open = without_window(mask);
  for (Index query = 0; query < std::ssize(mask.queries); ++query) {
    const Range keys = open.candidates_for({query, query + 1});
    if (!keys.empty() && std::max(query - keys.start, keys.stop - 1 - query) > mask.window)
      return false;
  }
  return true;
}

void widen_window(const Problem& /*problem*/, Attention& op) {
  if (!would_a_wider_window_hide_nothing(op.mask)) ++op.mask.window;
}

void ignore_window(const Problem& /*problem*/, Attention& op) {
  if (!would_a_wider_window_hide_nothing(op.mask)) op.mask = without_window(op.mask);
}

void widen_or_ignore_window(const Problem& /*problem*/, Attention& op) {
  if (would_a_wider_window_hide_nothing(op.mask)) op.mask = without_window(op.mask);
}

void ignore_documents(const Problem& /*problem*/, Attention& op) {
  for (auto* tokens : {&op.mask.queries, &op.mask.keys}) {
    for (TokenMask::Token& token : *tokens) token.document = 0;
  }
}

void deal_key_heads_in_turn(const Problem& problem, Attention& op) {
  for (Index head = 0; head < std::ssize(op.key_heads); ++head)
    op.key_heads[head] = head % problem.inputs[1][1];
}

}  // namespace

Family attention_ops() {
  using Change = std::function<void(const Problem&, Attention&)>;
  const auto with = [](Change change) {
    return define("attention", [change = std::move(change)](const Problem& problem) {
      Attention op(problem);
      change(problem, op);
      return plain_attention(std::move(op));
    });
  };
  return {
      with([](const Problem&, Attention&) {})
          .mistaken_for(
              with(count_as_if_contiguous),
              "It is what a mask gives that takes the ranks' blocks to follow each other. "
              "Use each token's index in the whole sequence; under zigzag a rank has two "
              "ranges of those.")
          .mistaken_for(
              with(count_queries_from_zero),
              "It is what a mask gives whose queries start at 0 on each rank, as is_causal "
              "does on gathered keys. Use each query's index in the whole sequence.")
          .mistaken_for(
              with(see_own_block),
              "It is what each rank gets from its own keys alone: those of the other ranks "
              "never reach its queries.")
          .mistaken_for(with(leave_gradients_unsummed),
                        "It has only what each rank's own queries give its keys. The other ranks' "
                        "parts of this gradient must be sent back and added.")
          .mistaken_for(with(deal_key_heads_in_turn),
                        "It is what key heads that take turns give, as from repeat(). Neighbouring "
                        "query heads share one, as from repeat_interleave().")
          .mistaken_for(with(widen_window),
                        "It is what a window one wider gives. A window of w hides the keys at a "
                        "distance of w or more.")
          .mistaken_for(with(ignore_window), "It is what a mask without the window gives.")
          .mistaken_for(with(widen_or_ignore_window),
                        "It is what a mask without the window gives, or at this length a window "
                        "one wider. A window of w hides the keys at a distance of w or more.")
          .mistaken_for(with(ignore_documents),
                        "It is what a mask gives that lets queries see the other documents.")
          .mistaken_for(
              with(align_at_the_end),
              "It is what a mask gives that aligns the last query with the last key. Here, "
              "as in PyTorch, the first ones are aligned.")
          .mistaken_for(with([](const Problem&, Attention& op) { op.scale = 1; }),
                        "It is what scores that are not scaled give.")};
}

}  // namespace distop::reference
