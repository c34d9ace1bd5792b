#pragma once

#include "reference/engine/reference_op.hpp"
#include "reference/engine/terms.hpp"

namespace distop::reference {

// A piece of a factor, and what a sum needs to know of it.
struct Factor {
  std::vector<double> values;
  double largest = 1;  // of the finite elements, in size
  bool finite = true;
  bool whole_numbers = true;
  bool has_one_sign = true;

  void read(const Reader& reader, const Patch& patch);
};

// How the terms of a tile's sums round.
struct Summing {
  Precision precision;
  double constant = 0;       // of an element that has no term
  bool only_moves = false;   // a lone term is a copy
  bool whole_terms = false;  // whole factors make whole terms
  bool plain_sums = false;   // the terms are known to be added as they are
  double slack = 0;          // for each term, as a share of the largest

  // What a program that stores intermediates in 16 bits may store.
  double parts = 1;
  bool stores_terms = false;
  double weights = 0;            // so many factors of each term's weight
  bool derives_weights = false;  // as 1 - w from a stored w, which leaves a small one few digits
};

// The sums of one tile: for each element its terms' total, the total of their squares, and their
// number.
class Sums {
 public:
  explicit Sums(const Box& tile);

  // Before the terms of these factors are added. Only those of the `main` product, and not of a
  // bias, tell the pattern.
  void expect(const Factor& first, const Factor* second, bool main);
  // `roles` are those of the tile, of `first` and of `second`.
  void add(const Run& run, const std::array<int, 3>& roles, const Factor& first,
           const Factor* second);
  void add(Index element, double term);
  // Sums of up to `count` terms each, for a `box` within the tile, in units of `unit`.
  void add(const Box& box, const double* sums, const double* squares, double count, double unit);

  void combine(const Team& team);
  Estimate finish(const Summing& summing) &&;

 private:
  struct Facts {
    double largest = 0;  // of the terms
    double largest_factor = 0;
    bool whole_numbers = true;
    bool has_one_sign = true;  // each factor of the main product
    double longest_piece = 0;  // the most terms that came as one sum
    std::array<PatternSampler, 2> samplers;
  };

  void rescale();
  std::vector<StorageError> storage_errors(const Summing& summing, DataPattern pattern) const;

  Box tile_;
  Facts facts_;
  double scale_ = 1;  // squares are taken of scaled terms, so that they neither overflow nor vanish
  std::vector<double> sums_;
  std::vector<double> squares_;
  std::vector<double> counts_;
};

}  // namespace distop::reference
