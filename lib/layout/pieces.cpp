#include "layout/pieces.hpp"

#include <numeric>

namespace distop {
namespace {

// Two patterns, of which `coarse` has the longer period, or is one run.
class Meeting {
 public:
  Meeting(const Pattern& coarse, const Pattern& fine) : coarse_(coarse), fine_(fine) {}

  // Calls `emit` with pieces from `coarse` to `fine`, and `spend` with the number of steps ahead.
  //
  // A run of `coarse` meets `fine` in at most three pieces. And the two fall back in step after
  // the least common multiple of their periods, so what one such *cycle* gives repeats:
  //
  //   coarse   x x x . . . x x x . . . x x x . . . x x x . . .
  //   fine     x . . . x . . . x . . . x . . . x . . . x . . .
  //            |<------- a cycle ----->|
  //
  // The first way lists the runs of `coarse`, and the second those of a cycle. It takes the
  // shorter.
  template <typename Emit, typename Spend>
  void for_each_piece(Emit emit, Spend spend) const {
    const Range places = coarse_.places_within(fine_.hull());
    const Range runs{places.start / coarse_.length, ceil_div(places.stop, coarse_.length)};
    const Range inside{ceil_div(places.start, coarse_.length), places.stop / coarse_.length};
    Range folded{runs.stop, runs.stop};
    if (inside.length() > 1) {
      const Index per_cycle = fine_.period / std::gcd(coarse_.period, fine_.period);
      const Index cycles = inside.length() / per_cycle;
      const Index per_run = coarse_.length / fine_.period + 1;
      if (cycles > per_run) {
        spend(per_cycle * per_run);
        folded = {inside.start, inside.start + cycles * per_cycle};
        for (Index n = 0; n < per_cycle; ++n) fold(inside.start + n, per_cycle, cycles, emit);
      }
    }
    spend(runs.length() - folded.length());
    for (Index n = runs.start; n < folded.start; ++n) meet_run(n, emit);
    for (Index n = folded.stop; n < runs.stop; ++n) meet_run(n, emit);
  }

 private:
  template <typename Emit>
  void meet_run(Index n, Emit emit) const {
    const Range run = coarse_.run(n);
    for_each_part(fine_, fine_.places_within(run), [&](const Pattern& part, Index place) {
      emit(Piece{.from = {n * coarse_.length + part.start - run.start, part.period},
                 .to = {place, part.length},
                 .length = part.length,
                 .repeats = part.repeats});
    });
  }

  // Run n, and its like in each later cycle.
  template <typename Emit>
  void fold(Index n, Index per_cycle, Index cycles, Emit emit) const {
    const Index from_step = per_cycle * coarse_.length;
    const Index to_step = per_cycle * coarse_.period / fine_.period * fine_.length;
    meet_run(n, [&](const Piece& piece) {
      for (Index i = 0; i < piece.repeats; ++i) {
        emit(Piece{.from = {piece.from.offset + i * piece.from.step, from_step},
                   .to = {piece.to.offset + i * piece.to.step, to_step},
                   .length = piece.length,
                   .repeats = cycles});
      }
    });
  }

  Pattern coarse_;
  Pattern fine_;
};

// A pattern of one part of a cut.
struct Held {
  Pattern pattern;
  Index part;
  Index offset;  // its first place in that part
  Index reach;   // the furthest stop of this pattern and of those before it
};

template <typename Visit>
void for_each_held(const Cut& cut, Visit visit) {
  for (Index part = 0; part < std::ssize(cut.spans); ++part) {
    Index offset = 0;
    for (const Pattern& pattern : cut.spans[part].patterns()) {
      visit(Held{pattern, part, offset, 0});
      offset += pattern.held();
    }
  }
}

std::vector<Held> sorted_patterns(const Cut& cut) {
  std::vector<Held> all;
  all.reserve(cut.spans.size());
  for_each_held(cut, [&](const Held& held) { all.push_back(held); });
  std::ranges::stable_sort(all, {}, [](const Held& held) { return held.pattern.start; });
  Index reach = 0;
  for (Held& held : all) {
    reach = std::max(reach, held.pattern.hull().stop);
    held.reach = reach;
  }
  return all;
}

// Each pattern of `to`, with each of `held` whose hull overlaps its own.
template <typename Visit>
void for_each_meeting(const std::vector<Held>& held, const Cut& to, Visit visit) {
  for_each_held(to, [&](const Held& want) {
    const Range wanted = want.pattern.hull();
    auto have = std::ranges::upper_bound(held, wanted.start, {}, &Held::reach);
    for (; have != held.end() && have->pattern.start < wanted.stop; ++have) visit(*have, want);
  });
}

bool is_finer(const Pattern& a, const Pattern& b) {
  return a.repeats > 1 && (b.repeats == 1 || b.period > a.period);
}

bool repeats(const Cut& cut) {
  bool found = false;
  for_each_held(cut, [&](const Held& held) { found = found || held.pattern.repeats > 1; });
  return found;
}

// It keeps nothing, so that a refusal comes before the memory is spent.
void require_few_pieces(const std::vector<Held>& held, const Cut& to) {
  Index steps = 0;
  Index pieces = 0;
  for_each_meeting(held, to, [&](const Held& have, const Held& want) {
    const Pattern& a = have.pattern;
    const Pattern& b = want.pattern;
    // Plain ranges meet only as often as the ranks do, and take no part in the limit.
    if (a.repeats == 1 && b.repeats == 1) return;
    const auto count = [&](const Piece&) { require_few_ranges(++pieces); };
    const auto spend = [&](Index more) { require_few_ranges(steps += std::max<Index>(more, 1)); };
    (is_finer(a, b) ? Meeting(b, a) : Meeting(a, b)).for_each_piece(count, spend);
  });
}

void add_piece(Pieces& pieces, Index from_part, Index to_part, const Piece& piece) {
  pieces.incoming[to_part].push_back({from_part, std::ssize(pieces.all)});
  pieces.outgoing[from_part].push_back({to_part, std::ssize(pieces.all)});
  pieces.all.push_back(piece);
}

Pieces no_pieces(const Cut& from, const Cut& to) {
  Pieces pieces{.all = {},
                .incoming = Pieces::Links(to.spans.size()),
                .outgoing = Pieces::Links(from.spans.size())};
  pieces.all.reserve(std::max(from.spans.size(), to.spans.size()));
  return pieces;
}

}  // namespace

Pieces pieces_in_place(const Cut& to) {
  Pieces pieces = no_pieces(to, to);
  for (Index part = 0; part < std::ssize(to.spans); ++part) {
    const Span& span = to.spans[part];
    if (!span.empty()) add_piece(pieces, part, part, {.from = {}, .to = {}, .length = span.held()});
  }
  return pieces;
}

Pieces pieces_between(const Cut& from, const Cut& to) {
  const std::vector<Held> held = sorted_patterns(from);
  if (repeats(from) || repeats(to)) require_few_pieces(held, to);
  Pieces pieces = no_pieces(from, to);
  for_each_meeting(held, to, [&](const Held& have, const Held& want) {
    const bool swapped = is_finer(have.pattern, want.pattern);
    const auto emit = [&](Piece piece) {
      if (swapped) std::swap(piece.from, piece.to);
      piece.from.offset += have.offset;
      piece.to.offset += want.offset;
      add_piece(pieces, have.part, want.part, piece);
    };
    Meeting(swapped ? want.pattern : have.pattern, swapped ? have.pattern : want.pattern)
        .for_each_piece(emit, [](Index) {});
  });
  return pieces;
}

}  // namespace distop
