#pragma once

#include "check/diagnosis/wrong_result.hpp"

// Hypotheses that need only a wrong result and the right one. Each gives a sentence if it fits, and
// nothing if not.
namespace distop {

// The values are wrong by a factor, or were not combined (sizes.cpp).
std::string scaled_by_ranks(const WrongResult& wrong);
std::string scaled(const WrongResult& wrong);
std::string scaled_row_by_row(const WrongResult& wrong);
std::string added_in_16_bits(const WrongResult& wrong);
std::string unsummed(const WrongResult& wrong);
std::string replicas_differ(const WrongResult& wrong);

// They are right, and lie elsewhere (order.cpp).
std::string in_other_ranks_order(const WrongResult& wrong);
std::string in_other_order(const WrongResult& wrong);

// They are the right blocks of another layout (layouts.cpp).
std::string in_other_layout(const WrongResult& wrong);
// The splits that programs use for `parts` parts, apart from the plain ones, the best known first.
std::vector<Split> common_splits_in_pieces(Index length, Index parts);

// The blocks have other shapes (shapes.cpp).
std::string misshapen(const WrongResult& wrong);

// Only some elements are wrong (places.cpp).
std::string at_borders(const WrongResult& wrong);
std::string nan_of_empty_block(const WrongResult& wrong);
std::string nan_of_plugin(const WrongResult& wrong);
// `tied` says of each element whether it depends on how a tie is broken.
bool is_only_at_ties(const WrongResult& wrong, const std::vector<bool>& tied);

// Matching blocks with places takes the square of their number.
constexpr Index most_ranks_to_match = 256;

}  // namespace distop
