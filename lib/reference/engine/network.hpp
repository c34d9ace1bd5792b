#pragma once

#include <string>

#include "core/array.hpp"
#include "reference/engine/number.hpp"

// Sums of products of any number of factors.
namespace distop::reference {

// An array with a letter for each of its dimensions. One of length 1 broadcasts.
struct Lettered {
  std::string letters;
  Array array;
};

// The product of the factors, summed over the letters that `result` lacks, in an array of `shape`.
// Its bounds hold in whatever order a program multiplies them.
Numbers sum_of_products(const std::vector<Lettered>& factors, const std::string& result,
                        const Dims& shape);

}  // namespace distop::reference
