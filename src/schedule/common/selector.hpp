#pragma once

#include <algorithm>
#include <map>

#include "ir/kernel.hpp"

namespace frit::schedule {

/// Which of a kernel's candidates to take, as places in lists that start with the favourite of a
/// cost formula. A place beyond the end of its list stands for the last.
struct Choice {
  int algorithm = 0;  ///< among the ways to compute the kernel, such as Winograd's or the plain sum
  int tiling = 0;     ///< among the schedules of the skeleton that this algorithm leads to
  friend bool operator==(const Choice&, const Choice&) = default;
};
/// A choice for each of some kernels, by Kernel::tuning_key.
using Choices = std::map<Digest, Choice>;

/// The lengths of the two lists that a Choice picks from.
struct CandidateCount {
  int algorithms = 1;
  int tilings = 1;
};
using CandidateCounts = std::map<Digest, CandidateCount>;

/// Picks from the candidates that skeletons list, and notes their number for the tuner.
class Selector {
 public:
  /// `others` is for the kernels that `choices` lacks.
  explicit Selector(Choices choices = {}, Choice others = {}, bool shares_weights = false)
      : choices_(std::move(choices)), others_(others), shares_weights_(shares_weights) {}

  /// Whether to list only candidates that pack a weight as they would for any number of rows.
  [[nodiscard]] bool shares_weights() const { return shares_weights_; }

  template <class Candidate>
  Candidate algorithm(const ir::Kernel& kernel, const std::vector<Candidate>& candidates) {
    return pick(candidates, choice_for(kernel).algorithm, counts_[kernel.tuning_key].algorithms);
  }
  template <class Candidate>
  Candidate tiling(const ir::Kernel& kernel, const std::vector<Candidate>& candidates) {
    return pick(candidates, choice_for(kernel).tiling, counts_[kernel.tuning_key].tilings);
  }

  /// For each tuning key, the longest lists that were picked from.
  [[nodiscard]] const CandidateCounts& counts() const { return counts_; }

 private:
  [[nodiscard]] Choice choice_for(const ir::Kernel& kernel) const {
    const auto found = choices_.find(kernel.tuning_key);
    return found == choices_.end() ? others_ : found->second;
  }
  template <class Candidate>
  static Candidate pick(const std::vector<Candidate>& candidates, int place, int& longest) {
    longest = std::max(longest, count(candidates));
    return candidates.at(std::min(place, count(candidates) - 1));
  }

  Choices choices_;
  Choice others_;
  bool shares_weights_;
  CandidateCounts counts_;
};

/// What the compiler tells a back end's scheduling passes, beside the target.
struct Options {
  Selector& selector;
  bool winograd = true;            ///< whether a convolution may use Winograd's algorithm
  bool round_activations = false;  ///< as in JitOptions
};

/// Appends a candidate to a list that lacks it, so that the tuner times none twice.
template <class Candidate>
void add_distinct(std::vector<Candidate>& candidates, const Candidate& candidate) {
  if (std::ranges::count(candidates, candidate) == 0) candidates.push_back(candidate);
}

}  // namespace frit::schedule
