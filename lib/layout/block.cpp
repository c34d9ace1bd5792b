#include "layout/block.hpp"

#include "core/text.hpp"

namespace distop {
namespace {

// Follows a block's indices along one dimension of the tensor. Only its start divides, since a
// division costs more than a short run does.
class Walker {
 public:
  Walker() = default;
  // It goes round `places` of the patterns, and starts `skipped` into them.
  Walker(const Pattern* patterns, Range places, Index skipped)
      : first_(find(patterns, places.start)),
        at_(skipped == 0 ? first_ : find(patterns, places.start + skipped)),
        length_(places.length()),
        left_(length_ - skipped) {}

  Index index() const { return at_.pattern->run(at_.run).start + at_.step; }
  // How many indices follow each other from here.
  Index consecutive() const { return std::min(at_.pattern->length - at_.step, left_); }
  // False once it has passed the block's end, and is back at its start.
  bool advance(Index steps) {
    left_ -= steps;
    if (left_ == 0) {
      at_ = first_;
      left_ = length_;
      return false;
    }
    at_.step += steps;
    if (at_.step < at_.pattern->length) return true;
    at_.step = 0;
    if (++at_.run == at_.pattern->repeats) at_ = {at_.pattern + 1, 0, 0};
    return true;
  }

 private:
  struct Cursor {
    const Pattern* pattern = nullptr;
    Index run = 0;
    Index step = 0;
  };

  static Cursor find(const Pattern* pattern, Index place) {
    for (; place >= pattern->held(); ++pattern) place -= pattern->held();
    if (place < pattern->length) return {pattern, 0, place};
    return {pattern, place / pattern->length, place % pattern->length};
  }

  Cursor first_;
  Cursor at_;
  Index length_ = 0;
  Index left_ = 0;
};

}  // namespace

void Block::push_back(const Span& span) {
  if (span.is_range()) return window_.push_back(span.range());
  spans_[window_.shape.size()] = &span;
  window_.push_back({0, span.held()});
  is_box_ = false;
}

Box Block::hull() const {
  Box all;
  for (int d = 0; d < shape().size(); ++d) all.push_back(span(d).hull());
  return all;
}

Span Block::span(int d) const {
  Span window(window_.range(d));
  if (spans_[d] == nullptr) return window;
  return window.held() == spans_[d]->held() ? *spans_[d] : spans_[d]->select(window);
}

std::vector<Span> Block::spans() const {
  std::vector<Span> all;
  all.reserve(shape().size());
  for (int d = 0; d < shape().size(); ++d) all.push_back(span(d));
  return all;
}

Dims Block::origin() const {
  Dims index = window_.start;
  for (int d = 0; d < index.size() && !is_box_; ++d) {
    if (spans_[d] != nullptr) index[d] = spans_[d]->index_at(index[d]);
  }
  return index;
}

Dims Block::index_at(Index offset) const {
  return part({unravel(offset, shape()), shape()}).origin();
}

Block Block::part(const Box& places) const {
  Block smaller = *this;
  smaller.window_.shape = places.shape;
  for (int d = 0; d < shape().size(); ++d) smaller.window_.start[d] += places.start[d];
  return smaller;
}

Box Block::places_within(const Box& box) const {
  Box places;
  for (int d = 0; d < shape().size(); ++d) {
    Range found;
    span(d).for_each_place_within(box.range(d), [&](Range range) {
      DISTOP_ASSERT(found.empty(), "a block's indices do not ascend");
      found = range;
    });
    places.push_back(found);
  }
  return places;
}

void Block::for_each_run(const Box& around, Range within, const Visit& visit) const {
  if (within.empty()) return;
  const Dims strides = row_major_strides(around.shape);
  // Trailing dimensions that are held whole lengthen the runs.
  int last = shape().size() - 1;
  while (last >= 0 && spans_[last] == nullptr && window_.range(last) == around.range(last)) --last;
  if (last < 0) return visit(within.start, within.start, within.length());

  const Index tail = strides[last];
  const Dims first = unravel(within.start, joined(shape().slice(0, last + 1), {tail}));
  std::array<Pattern, Dims::capacity> ranges;
  std::array<Walker, Dims::capacity> walkers;
  for (int d = 0; d <= last; ++d) {
    ranges[d] = {window_.start[d], shape()[d]};
    walkers[d] = spans_[d] == nullptr
                     ? Walker(&ranges[d], {0, shape()[d]}, first[d])
                     : Walker(spans_[d]->patterns().data(), window_.range(d), first[d]);
  }
  const Index corner = dot(around.start.slice(0, last + 1), strides);
  for (Index at = within.start, skipped = first.back(); at < within.stop; skipped = 0) {
    Index in_around = skipped - corner;
    for (int d = 0; d <= last; ++d) in_around += strides[d] * walkers[d].index();
    const Index rows = walkers[last].consecutive();
    const Index count = std::min(rows * tail - skipped, within.stop - at);
    visit(at, in_around, count);
    at += count;
    // As in an odometer, a dimension that wraps round moves the one before it.
    for (int d = last; d >= 0; --d) {
      if (walkers[d].advance(d == last ? rows : 1)) break;
    }
  }
}

bool operator==(const Block& a, const Block& b) {
  if (a.is_box_ && b.is_box_) return a.window_ == b.window_;
  return a.spans() == b.spans();
}

void spread_out(const Block& block, const double* values, const Box& around, double* all) {
  for_each_shared_run(block, around, [&](Index in_block, Index in_around, Index count) {
    std::copy_n(values + in_block, count, all + in_around);
  });
}

void pick_out(const Box& around, const double* all, const Block& block, double* values) {
  for_each_shared_run(block, around, [&](Index in_block, Index in_around, Index count) {
    std::copy_n(all + in_around, count, values + in_block);
  });
}

std::string to_text(const std::vector<Span>& spans) {
  Words words;
  for (const Span& span : spans) words.push_back(to_text(span));
  return "[" + join(words) + "]";
}

}  // namespace distop
