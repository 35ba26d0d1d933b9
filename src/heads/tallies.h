// Counts what a classifier got right and wrong. The metrics of metrics.cpp are functions of these tallies. Each counter
// reads its rows once, and then gives the tally of any resample.
#pragma once

#include <optional>

#include "heads/ranking.h"

namespace lockstep {

/// The answers to one question of yes or no: whether a label is present, or whether a sample is of one class.
struct LabelTally {
  double true_positives = 0, false_positives = 0, false_negatives = 0, true_negatives = 0;
  RankingScores ranking;
  double brier = NAN, calibration_error = NAN;

  [[nodiscard]] double positives() const { return true_positives + false_negatives; }
  [[nodiscard]] double negatives() const { return true_negatives + false_positives; }
  [[nodiscard]] double samples() const { return positives() + negatives(); }

  /// The tally of a model that ignores its input. It gives all samples one answer, and as their probability the share
  /// of the positives.
  [[nodiscard]] LabelTally of_constant(bool answer) const;
};

class LabelCounter {
 public:
  /// Both tensors are [samples]. `truth` is 1, 0, or NaN where it is not known.
  LabelCounter(const Tensor& truth, const Tensor& logits);

  [[nodiscard]] LabelTally tally(Draws draws) const;

 private:
  struct Answer {
    int32_t sample;
    bool truth, said;
    double probability;
  };

  std::vector<Answer> answers_;
  Ranking ranking_;
};

/// The answers of a model that gives each sample one class.
struct OneClassTally {
  std::vector<LabelTally> classes;  ///< Each against all the others.
  std::optional<int64_t> positive;  ///< One of two classes. With more, metrics are means over the classes.
  double samples = 0, right = 0, right_in_top5 = 0;
  double brier = NAN, calibration_error = NAN;

  [[nodiscard]] int64_t commonest() const;

  /// The tally of a model that always answers the commonest class, with the classes' shares as its probabilities.
  [[nodiscard]] OneClassTally of_majority() const;
};

// The rows that a `ClassCounter` reads beside "truth" and "prediction". Any of them may be missing.
inline constexpr const char* kConfidence = "confidence";       ///< The probability of the predicted class.
inline constexpr const char* kSquaredError = "squared_error";  ///< Of the probabilities, summed over the classes.
inline constexpr const char* kInTop5 = "in_top5";
inline constexpr const char* kLogProbabilities = "log_probabilities";  ///< [samples, classes].

class ClassCounter {
 public:
  /// "truth" and "prediction" are the numbers of classes. The truth is NaN where it is not known, and a prediction of
  /// -1 is none of the classes.
  ClassCounter(const TensorMap& rows, int64_t classes, std::optional<int64_t> positive);

  [[nodiscard]] OneClassTally tally(Draws draws) const;

 private:
  struct Answer {
    int32_t sample, truth, said;
    bool in_top5;
    double confidence, squared_error;
  };

  int64_t classes_;
  std::optional<int64_t> positive_;
  std::vector<Answer> answers_;
  std::vector<Ranking> rankings_;  // One for each class, or none.
};

}  // namespace lockstep
