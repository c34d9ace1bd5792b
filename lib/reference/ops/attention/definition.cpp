#include "reference/ops/attention/definition.hpp"

#include <numeric>

#include "reference/ops/attention/softmax.hpp"

// With p = softmax(scale q k') and ds = p (dy v' - the sum of p dy v'), for each head:
//
//   y = p v      dq = scale ds k      dk = scale ds' q      dv = p' dy
//
// Only a band of a few rows of p exists at a time.
namespace distop::reference {
namespace {

enum AttentionOperand { q_operand, k_operand, v_operand };

Box box_of_head(const Dims& shape, Index batch, Index head) {
  return {{batch, head, 0, 0}, {1, 1, shape[2], shape[3]}};
}

Head head_from(Array read) {
  read.shape = read.shape.from(2);
  return Head(std::move(read));
}

double largest_norm(const Head& head) {
  return std::accumulate(head.norms.begin(), head.norms.end(), 0.0,
                         [](double a, double b) { return std::max(a, b); });
}

// The operands of one query head. In the forward pass dy is zero.
struct Heads {
  Heads(const Attention& op, const Source& source, Index batch, Index head, bool is_backward)
      : boxes{box_of_head(op.shapes[q_operand], batch, head),
              box_of_head(op.shapes[k_operand], batch, op.key_heads[head]),
              box_of_head(op.shapes[v_operand], batch, op.key_heads[head])},
        q(head_from(source.values(q_operand, boxes[q_operand]))),
        k(head_from(source.values(k_operand, boxes[k_operand]))),
        v(head_from(source.values(v_operand, boxes[v_operand]))),
        dy(head_from(is_backward ? source.dy(with_range(boxes[q_operand], 3, {0, v.width()}))
                                 : Array::zeros(with_range(boxes[q_operand], 3, {}).shape))) {
    q.count_repeats(dy);
    dy.count_repeats(q);
    k.count_repeats(v);
    v.count_repeats(k);
    for (const Head* each : {&q, &k, &v, &dy}) {
      PatternSampler sampler;
      sampler.add(each->values.values);
      is_regular |= each->values.size() > 0 && sampler.pattern() == DataPattern::regular;
      is_finite &= all_finite(each->values.values);
    }
    const double scores = largest_norm(q) * largest_norm(k) * std::max(1.0, std::abs(op.scale));
    largest_stored = std::max(scores, 2 * largest_norm(dy) * largest_norm(v));
    largest_sum = static_cast<double>(k.norms.size()) * largest_norm(v);
  }

  std::array<Box, 3> boxes;
  Head q;
  Head k;
  Head v;
  Head dy;
  bool is_regular = false;
  bool is_finite = true;
  double largest_stored;  // that a score or a weight's gradient may reach
  double largest_sum;     // and y, before it is divided by the sum of the weights
};

// Some rows of one head of a result.
struct HeadResult {
  WeightedSums sums;
  Adding adding;
  bool may_overflow = false;
  // Whether a NaN reaches the queries that don't see it depends on a kernel's tiles.
  bool may_be_anything = false;

  void allow_for(const Heads& heads) {
    const Precision& precision = Computing::precision();
    const double largest = precision.accumulator > DBL_EPSILON ? FLT_MAX : DBL_MAX;
    adding.is_regular |= heads.is_regular;
    may_overflow |= precision.foreign && heads.largest_stored > precision.largest;
    may_be_anything |=
        !heads.is_finite || !(std::max(heads.largest_stored, heads.largest_sum) < largest);
  }

  Number at(Index row, Index column, bool is_derivative) const {
    Number number = sums.at(row, column, adding);
    number.may_overflow |= may_overflow || may_be_anything;
    if (may_be_anything) number.rounding.error = HUGE_VAL;
    if (is_derivative) {
      number.slope = number.value;
      number.slope_error = number.rounding.error;
    } else if (may_be_anything && !std::isfinite(number.value)) {
      number.value = 0;
    }
    return number;
  }
};

template <typename Visit>
void for_each_band(const Attention& op, const Heads& heads, Range queries, Visit visit) {
  constexpr Index band = 32;
  for (Index first = queries.start; first < queries.stop; first += band) {
    const Range rows{first, std::min(first + band, queries.stop)};
    const Softmax softmax =
        softmax_of({heads.q, heads.k, op.scale}, op.mask, rows, heads.is_regular);
    if (!softmax.scores.keys.empty()) visit(softmax);
  }
}

Slopes gradient_of_scores(const Attention& op, const Heads& heads, const Softmax& softmax) {
  Slopes ds = softmax_slopes(softmax.p, {heads.dy, heads.v, op.scale}, heads.is_regular);
  allow_for_new_scores({heads.q, heads.k, op.scale}, softmax, ds.weights);
  return ds;
}

Weights weights_in_backward(const Attention& op, const Heads& heads, const Softmax& softmax) {
  Weights p = softmax.p;
  allow_for_new_scores({heads.q, heads.k, op.scale}, softmax, p);
  return p;
}

void add_slopes(const Slopes& slopes, const Weights& p, const Head& factor, WeightedSums& sums) {
  sums.add_over_keys(slopes.weights, factor);
  sums.add_shared_doubts(slopes.mean_doubts, p.values, factor);
}

bool has_directions(const Source& source) {
  return source.has_direction(q_operand) || source.has_direction(k_operand) ||
         source.has_direction(v_operand);
}

void add_derivative(const Attention& op, const Source& source, const Heads& heads, Range queries,
                    WeightedSums& sums) {
  std::array<std::optional<Head>, 3> along;
  for (const int input : {q_operand, k_operand, v_operand}) {
    if (source.has_direction(input))
      along[input] = head_from(source.direction(input, heads.boxes[input]));
  }
  for_each_band(op, heads, queries, [&](const Softmax& softmax) {
    const Weights& p = softmax.p;
    const auto add_through_scores = [&](const Head& q, const Head& k) {
      add_slopes(softmax_slopes(p, {q, k, op.scale}, heads.is_regular), p, heads.v, sums);
    };
    if (along[q_operand]) add_through_scores(*along[q_operand], heads.k);
    if (along[k_operand]) add_through_scores(heads.q, *along[k_operand]);
    if (along[v_operand]) sums.add_over_keys(p, *along[v_operand]);
  });
}

// y, its derivative, or dq.
HeadResult of_queries(const Attention& op, const Source& source, Index batch, Index head,
                      Range queries, bool is_backward) {
  const Heads heads(op, source, batch, head, is_backward);
  HeadResult result{.sums = {queries, (is_backward ? heads.k : heads.v).width()},
                    .adding = {.parts = Computing::precision().ranks_per_sum}};
  result.allow_for(heads);
  if (has_directions(source)) {
    add_derivative(op, source, heads, queries, result.sums);
    return result;
  }
  for_each_band(op, heads, queries, [&](const Softmax& softmax) {
    if (is_backward) {
      add_slopes(gradient_of_scores(op, heads, softmax), softmax.p, heads.k, result.sums);
    } else {
      result.sums.add_over_keys(softmax.p, heads.v);
    }
  });
  return result;
}

void keep_own_queries(const std::vector<Index>& owners, Band& band) {
  for (Index query = band.queries.start; query < band.queries.stop && !owners.empty(); ++query) {
    for (Index key = band.keys.start; key < band.keys.stop; ++key) {
      if (owners[query] != owners[key]) band.row(query)[key - band.keys.start] = 0;
    }
  }
}

// dk or dv, from all the query heads that share this one. Each of those may have a sum of its own.
HeadResult of_keys(const Attention& op, const Source& source, Index batch, Index key_head,
                   int input) {
  const Dims& shape = op.shapes[input];
  HeadResult result{.sums = {{0, shape[2]}, shape[3]}, .adding = {.parts = 0}};
  for (Index head = 0; head < std::ssize(op.key_heads); ++head) {
    if (op.key_heads[head] != key_head) continue;
    const Heads heads(op, source, batch, head, true);
    result.allow_for(heads);
    result.adding.parts += Computing::precision().ranks_per_sum;
    for_each_band(op, heads, {0, op.shapes[q_operand][2]}, [&](const Softmax& softmax) {
      Weights weights = input == k_operand ? gradient_of_scores(op, heads, softmax).weights
                                           : weights_in_backward(op, heads, softmax);
      keep_own_queries(op.owners, weights.values);
      result.sums.add_over_queries(weights, input == k_operand ? heads.q : heads.dy);
    });
  }
  return result;
}

// `result_of(batch, head)` has at least the tile's rows.
template <typename ResultOf>
Numbers tile_of(const Box& tile, const Source& source, ResultOf result_of) {
  const bool is_derivative = has_directions(source);
  Numbers numbers;
  numbers.reserve(volume(tile.shape));
  for_each_index(tile.shape.slice(0, 2), [&](const Dims& index) {
    const HeadResult& result = result_of(tile.start[0] + index[0], tile.start[1] + index[1]);
    for (Index row = tile.start[2]; row < tile.range(2).stop; ++row) {
      for (Index column = tile.start[3]; column < tile.range(3).stop; ++column)
        numbers.push_back(result.at(row, column, is_derivative));
    }
  });
  return numbers;
}

Numbers tile_of_queries(const Attention& op, const Box& tile, const Source& source,
                        bool is_backward) {
  return tile_of(tile, source, [&](Index batch, Index head) {
    return of_queries(op, source, batch, head, tile.range(2), is_backward);
  });
}

// Any key needs every row of p, so a whole head is made, and kept for the next tile.
Numbers tile_of_keys(const Attention& op, const Box& tile, const Source& source, int input) {
  auto& last = source.kept<std::optional<std::pair<Dims, HeadResult>>>();
  return tile_of(tile, source, [&](Index batch, Index head) -> const HeadResult& {
    if (!last || last->first != Dims{batch, head}) {
      last.reset();
      last.emplace(Dims{batch, head}, of_keys(op, source, batch, head, input));
    }
    return last->second;
  });
}

std::vector<TokenMask::Token> tokens_of(Index count, const Params& params) {
  std::vector<TokenMask::Token> tokens;
  tokens.reserve(count);
  const bool has_documents = params.has("documents");
  for (int document = 0; std::ssize(tokens) < count; ++document) {
    const Index length = has_documents ? params["documents"].integer(document) : count;
    for (Index n = 0; n < length; ++n) tokens.push_back({std::ssize(tokens), document});
  }
  return tokens;
}

}  // namespace

Attention::Attention(const Problem& problem)
    : shapes{problem.inputs[q_operand], problem.inputs[k_operand], problem.inputs[v_operand]} {
  const Params& params = problem.params;
  const Dims& q = shapes[q_operand];
  const Dims& k = shapes[k_operand];
  scale = params.has("scale") ? params["scale"].real()
                              : 1 / std::sqrt(static_cast<double>(std::max<Index>(q[3], 1)));
  for (Index head = 0; head < q[1]; ++head) key_heads.push_back(head / (q[1] / k[1]));
  mask = {.queries = tokens_of(q[2], params),
          .keys = tokens_of(k[2], params),
          .causal = params["causal"].flag(),
          .window = params.has("window") ? params["window"].integer() : q[2] + k[2]};
}

Plain plain_attention(Attention attention) {
  const auto op = std::make_shared<const Attention>(std::move(attention));
  const auto forward = [op](const Box& tile, const Source& source) {
    return tile_of_queries(*op, tile, source, false);
  };
  const auto backward = [op](int input, const Box& tile, const Source& source) {
    return input == q_operand ? tile_of_queries(*op, tile, source, true)
                              : tile_of_keys(*op, tile, source, input);
  };
  return {.y = joined(op->shapes[q_operand].slice(0, 3), {op->shapes[v_operand][3]}),
          .forward = forward,
          .backward = backward,
          .cofactors = {{v_operand, {q_operand, k_operand}}},
          .within = {2, 3}};
}

}  // namespace distop::reference
