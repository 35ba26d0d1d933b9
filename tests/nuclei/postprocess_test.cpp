// The watershed, on maps that are small enough to work out by hand.
#include "tasks/nuclei/scoring/postprocess.h"

#include <gtest/gtest.h>

namespace lockstep::nuclei {
namespace {

using Drawing = std::vector<std::string>;

/// In `interior`, a dot is background and a digit is a foreground pixel's probability of interior, in tenths. In
/// `classes`, a digit is a pixel's probability of class 2, in tenths; class 1 has the rest, and all by default.
Probabilities probabilities_drawn(const Drawing& interior, const Drawing& classes = {}) {
  const Tensor values = at::zeros({std::ssize(interior), std::ssize(interior[0]), 6});
  for (int64_t y = 0; y < values.size(0); ++y) {
    for (int64_t x = 0; x < values.size(1); ++x) {
      const double background = interior[y][x] == '.' ? 1 : 0.05;
      const double inside = interior[y][x] == '.' ? 0 : (interior[y][x] - '0') / 10.0;
      const double second_class = classes.empty() ? 0 : (classes[y][x] - '0') / 10.0;
      values[y][x] = at::tensor({background, inside, 1 - background - inside, 0.0, 1 - second_class, second_class});
    }
  }
  return Probabilities(values);
}

Drawing drawing_of(const LabelMap& map) {
  Drawing rows(map.height);
  for (int32_t pixel = 0; pixel < map.size(); ++pixel) rows[pixel / map.width] += ".123456789"[map[pixel]];
  return rows;
}

Labelling labelled(const Probabilities& probabilities, const Recipe& recipe) {
  return probabilities.labelling(probabilities.nuclei(recipe));
}

TEST(Watershed, MarkersFloodFromTheSurestInteriorAndMeetAtItsLowest) {
  const Probabilities touching = probabilities_drawn({"943218.33"});
  EXPECT_EQ(drawing_of(labelled(touching, {.marker = {0.5}}).ids), Drawing{"111122..."});
  EXPECT_EQ(drawing_of(labelled(touching, {.marker = {0.85}}).ids), Drawing{"111111..."});
  EXPECT_EQ(drawing_of(labelled(touching, {.marker = {0.25}}).ids), Drawing{"111122.33"});
}

TEST(Watershed, OnlyAFloodOfEightNeighboursCrossesACorner) {
  const Probabilities corner = probabilities_drawn({"91.", "..1"});
  EXPECT_EQ(drawing_of(labelled(corner, {.neighbours = 4}).ids), (Drawing{"11.", "..."}));
  EXPECT_EQ(drawing_of(labelled(corner, {.neighbours = 8}).ids), (Drawing{"11.", "..1"}));
}

TEST(Watershed, HolesUnderTheLimitAreFilled) {
  const Probabilities holed = probabilities_drawn({"999999", "9.9..9", "999999"});
  EXPECT_EQ(drawing_of(labelled(holed, {.max_hole = 1}).ids)[1], "1.1..1");
  EXPECT_EQ(drawing_of(labelled(holed, {.max_hole = 2}).ids)[1], "111..1");
  EXPECT_EQ(drawing_of(labelled(holed, {.max_hole = 3}).ids)[1], "111111");
}

TEST(Watershed, PixelsVoteByTheirProbabilitiesOrByMajority) {
  const Probabilities divided = probabilities_drawn({"999"}, {"660"});
  EXPECT_EQ(drawing_of(labelled(divided, {.by_majority = false}).classes), Drawing{"111"});
  EXPECT_EQ(drawing_of(labelled(divided, {.by_majority = true}).classes), Drawing{"222"});
}

TEST(Watershed, EachClassHasItsOwnThresholdsAndAreas) {
  const Probabilities row = probabilities_drawn({"6.66.666.6.66.666"},  //
                                                {"00000000099999999"});
  EXPECT_EQ(drawing_of(labelled(row, {}).classes), Drawing{"1.11.111.2.22.222"});
  EXPECT_EQ(drawing_of(labelled(row, {.foreground = {0.99, 0.9}}).classes), Drawing{".........2.22.222"});
  EXPECT_EQ(drawing_of(labelled(row, {.marker = {0.5, 0.7}}).classes), Drawing{"1.11.111........."});
  EXPECT_EQ(drawing_of(labelled(row, {.min_area = {1, 0}, .max_area = {9, 3}}).classes), Drawing{"..11.111.2.22...."});
}

}  // namespace
}  // namespace lockstep::nuclei
