// Lets the Python tests hold the sweep's draws and ASHA's decisions against Ray's. It reads one JSON question: a
// "space" and a "count" of draws; or a "grace", a "reduction" and "reports" of [trial, evaluations, value].
#include <iostream>

#include "sweep/asha.h"
#include "sweep/journal.h"
#include "sweep/space.h"

int main() try {
  using namespace lockstep;
  const Json question = Json::parse(std::cin);
  Json answers = Json::array();
  if (question.contains("space")) {
    const sweep::Space space(to_value(question["space"], "the question"), sweep::kJournalFormat);
    for (int64_t i = 0; i < question.at("count"); ++i) answers.push_back(space.values(space.draw(0, i), 0, 0));
  } else {
    sweep::Asha asha(question.at("grace"), question.at("reduction"));
    for (const Json& report : question.at("reports")) answers.push_back(asha.passes(report[0], report[1], report[2]));
  }
  std::cout << answers;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
