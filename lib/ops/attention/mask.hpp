#pragma once

#include <vector>

#include "core/params.hpp"
#include "layout/span.hpp"

namespace distop {

// Which keys a query sees, by their indices in the whole sequence. They are always one range, and
// neither of its ends moves back from one query to the next.
class AttentionMask {
 public:
  // Refuses documents that don't make up both sequences.
  AttentionMask(const Params& params, Index queries, Index keys);

  // Those that any of the queries sees.
  Range keys_of(Range queries) const;
  Span keys_of(const Span& queries) const;
  // For each of the queries: the places among `keys` of those that it sees.
  std::vector<Range> places_seen(const Span& queries, const Span& keys) const;
  // How many scores are seen. Many runs at regular distances count as spread evenly between their
  // ends, so for those it is an estimate. It is 0 only if none is seen.
  double count_seen(const Span& queries, const Span& keys) const;

 private:
  Index documents_before(Index token) const;
  Range document_of(Index query) const;
  // For queries of one document.
  double count_in_document(Range queries, Range keys) const;
  double count_seen(Range queries, Range keys) const;
  bool may_see(const Pattern& queries, const Pattern& keys) const;

  Index keys_;
  Index behind_;  // how far before and after its own index a query sees
  Index ahead_;
  std::vector<Index> document_ends_;  // none if all is one document
  std::vector<double> seen_before_;   // by document: the scores that the earlier ones see
};

}  // namespace distop
