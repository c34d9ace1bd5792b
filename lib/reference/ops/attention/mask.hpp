#pragma once

#include "reference/engine/reference_op.hpp"

namespace distop::reference {

// Which keys each query sees. A lookalike may give the tokens other positions or documents.
struct TokenMask {
  struct Token {
    Index position;
    Index document;
  };

  std::vector<Token> queries;
  std::vector<Token> keys;
  bool causal;
  Index window;
  bool is_in_order = true;  // positions are indices, and documents ascend

  bool sees(Index query, Index key) const {
    const Token& i = queries[query];
    const Token& j = keys[key];
    return (!causal || j.position <= i.position) && std::abs(i.position - j.position) < window &&
           i.document == j.document;
  }

  // No key outside it is seen by any of these queries.
  Range candidates_for(Range asking) const {
    const Range all{0, std::ssize(keys)};
    if (!is_in_order) return all;
    const auto first =
        std::ranges::lower_bound(keys, queries[asking.start].document, {}, &Token::document);
    const auto last =
        std::ranges::upper_bound(keys, queries[asking.stop - 1].document, {}, &Token::document);
    return clip({asking.start - window, causal ? asking.stop : asking.stop + window},
                {first - keys.begin(), last - keys.begin()});
  }
};

}  // namespace distop::reference
