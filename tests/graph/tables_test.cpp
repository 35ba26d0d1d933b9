// Tables of molecules: which column is the target and of what kind, and what is refused.
#include "support/data_check.h"

namespace lockstep::graph {
namespace {

/// A column of a table, with its cell as a function of the row's number.
struct TestColumn {
  std::string name;
  std::function<std::string(int)> cell;
};

TestColumn numbers(std::string name, const std::function<double(int)>& value) {
  return {std::move(name), [value](int row) { return fmt::to_string(value(row)); }};
}

TestColumn repeating(std::string name, const std::vector<std::string>& cells) {
  return {std::move(name), [cells](int row) { return cells[row % cells.size()]; }};
}

class MoleculeTable : public DataCheck {
 protected:
  static constexpr int kRows = 75;

  MoleculeTable() : DataCheck({"task=graph", "model={name: gine, width: 16, layers: 2}"}) {}

  /// Writes a table of distinct ethers with these columns.
  fs::path table_with(const std::vector<TestColumn>& columns) {
    std::string table = "smiles";
    for (const TestColumn& column : columns) table += "," + column.name;
    for (int row = 0; row < kRows; ++row) {
      table += fmt::format("\n{}O{}N", std::string(1 + row % 15, 'C'), std::string(1 + row / 15, 'C'));
      for (const TestColumn& column : columns) table += "," + column.cell(row);
    }
    return write("set.csv", table);
  }

  const std::string at_random = "data.split=random";
  const std::string unsplit = "data.split=none";
};

TEST_F(MoleculeTable, OneThatCannotBeUsedIsRefusedWithTheCause) {
  std::string one_scaffold = "smiles,y\n";
  for (int row = 0; row < 20; ++row) one_scaffold += "CCO,0.5\n";
  std::string utf16 = "\xff\xfe";
  for (const char letter : std::string("smiles,y\nC,1\n")) utf16 += {letter, '\0'};

  const std::vector<std::pair<std::string, std::string>> cases{
      {"smiles;y\nC;1,5\nCC;2.5\n", "has both '1,5' on line 2 and '2.5' on line 3"},
      {"smiles\ty\nC\t1,234\nCC\t2\n", "may mark decimals or thousands"},
      {"smiles;y\nC;1.650\nCC;385\n", "may mark decimals or thousands"},
      {"smiles,y\nC,5%\nCC,7%\n", "y is '5%', which is not a number"},
      {"smiles,y\nC,1,5\nCC,2.5\nN,0.1\n", "set.csv:2: it has 3 cells and the header has 2"},
      {"smiles,y\nC,1.5\nCC,>10\nN,0.1\n", "set.csv:3: y is '>10', which is not a number"},
      {"smiles,y\nC,\"1,200.5\"\nCC,\"3,400.5\"\nN,2.5\n", "y is '1,200.5', which is not a number"},
      {"smiles,y\nC,1\n\"CC,0\nN,1\n", "set.csv:3: a quote here is never closed"},
      {"structure,y\nC,1\n", "no column of SMILES among structure, y"},
      {"smiles_a,smiles_b,y\nC,N,1\n", "more than one column of SMILES"},
      {"smiles,y,y\nC,1,0\n", "two columns called 'y'"},
      {"smiles,a,b\nC,1,0.5\nN,0,0.7\n", "any of a, b could be what to predict"},
      {"smiles,name\nC,methane\n", "cannot tell what to predict"},
      {"smiles,y,split\nC,1,train\nN,0,hold\n", "set.csv:3: its split is 'hold'"},
      {"smiles,y,split\nC,1,train\nN,0,train\nO,0,val\n", "roc_auc is undefined"},
      {one_scaffold, "cannot be split by scaffold"},
      {utf16, "save it as CSV UTF-8"}};
  for (const auto& [table, cause] : cases) expect_refusal(write("set.csv", table), cause);
}

TEST_F(MoleculeTable, TheKindOfTargetIsToldFromItsValues) {
  struct Case {
    TestColumn target;
    std::string type;
    Json classes;
  };
  const std::vector<Case> cases{
      {repeating("y", {"0", "1.0", ""}), "binary"},
      {repeating("y", {"Active", "inactive"}), "binary"},
      {repeating("y", {"safe", "safe", "harmful"}), "binary", Json::array({"safe", "harmful"})},
      {repeating("y", {"-1", "1"}), "binary"},
      {repeating("y", {"yes", "no", "maybe"}), "multiclass", Json::array({"maybe", "no", "yes"})},
      {repeating("y", {"0", "1", "0.5"}), "regression"},
      {numbers("y", [](int row) { return row % 20; }), "regression"}};
  const TestColumn id = numbers("ID", [](int row) { return 7 * row; });
  const TestColumn counter = numbers("molecule", [](int row) { return row + 1; });

  for (const Case& each : cases) {
    SCOPED_TRACE(each.target.cell(0));
    const Json found = check(table_with({id, counter, each.target}), {unsplit});
    EXPECT_EQ(found.at("targets"), Json::array({"y"}));
    EXPECT_EQ(found.at("target_type"), each.type);
    EXPECT_EQ(found.value("classes", Json()), each.classes);
  }
}

TEST_F(MoleculeTable, SeveralPossibleTargetsNeedTheKey) {
  const TestColumn weight = numbers("MW", [](int row) { return 200.5 + row; });
  const std::vector<std::vector<TestColumn>> tables{
      {numbers("pIC50", [](int row) { return 5 + row / 9.0; }), weight,
       numbers("year", [](int row) { return 1990 + row % 30; })},
      {repeating("Batch", {"3", "4", "5", "6"}), numbers("logS", [](int row) { return -row / 7.0; })},
      {repeating("toxicity", {"low", "high"}), weight}};

  for (const std::vector<TestColumn>& columns : tables) {
    const fs::path table = table_with(columns);
    expect_refusal(table, "data.targets", {at_random});
    for (const TestColumn& column : columns) expect_refusal(table, column.name, {at_random});

    const std::string& last = columns.back().name;
    EXPECT_EQ(check(table, {at_random, "data.targets=" + last}).at("targets"), Json::array({last}));
  }
}

TEST_F(MoleculeTable, APanelOfAssaysNeedsNoKey) {
  const fs::path table = table_with({repeating("a", {"0", "1"}), repeating("b", {"", "1.0", "0.0"})});
  EXPECT_EQ(check(table, {at_random, "eval.metric=loss"}).at("targets"), Json::array({"a", "b"}));
}

TEST_F(MoleculeTable, MinusOneBesideZeroAndOneIsNotGuessed) {
  const fs::path table =
      table_with({repeating("a", {"-1", "0", "1"}), repeating("b", {"-1", "-1", "0", "0", "1", "1"})});
  for (const char* advice : {"data.missing=-1", "data.target_type"}) {
    expect_refusal(table, advice, {at_random});
    expect_refusal(table, advice, {at_random, "data.target_type=binary"});
  }

  const Json found = check(table, {unsplit, "data.missing=-1"});
  EXPECT_EQ(found.at("target_type"), "binary");
  EXPECT_EQ(found.at("splits").at("train").at("labels"), 50 + 49);  // The cells of a and of b that are not -1.
}

TEST_F(MoleculeTable, AScoreOfOneToFiveMayBeClassesOrAnAmount) {
  const fs::path table = table_with({repeating("score", {"1", "2", "3", "4", "5"})});
  expect_refusal(table, "data.target_type", {at_random});
  EXPECT_EQ(check(table, {at_random, "data.target_type=regression"}).at("target_type"), "regression");
}

TEST_F(MoleculeTable, BoundsAreNotTrainedOnAsValues) {
  const TestColumn relation{"Standard Relation", [](int row) { return row < 7 ? "'>'" : "'='"; }};
  const fs::path table = table_with({relation, numbers("Standard Value", [](int row) { return 1.5 * row; })});
  expect_refusal(table, "'Standard Relation' is '>', so its value is a bound", {unsplit});

  const Json splits = check(table, {unsplit, "data.skip_unreadable=true"}).at("splits");
  EXPECT_EQ(splits.size(), 1);
  EXPECT_EQ(splits.at("train").at("samples"), kRows - 7);
}

TEST_F(MoleculeTable, AnAmountWithItsUnitMayBeTheTarget) {
  const TestColumn amount{"IC50", [](int row) { return fmt::format("{:.2f} uM", row / 7.0); }};
  const fs::path table = table_with({amount, numbers("MW", [](int row) { return 200.5 + 3 * row; })});
  expect_refusal(table, "any of IC50, MW could be what to predict", {at_random});
}

TEST_F(MoleculeTable, AColumnOfRelationsConcernsTheColumnThatItNames) {
  const fs::path table =
      table_with({numbers("IC50", [](int row) { return row / 7.0; }), numbers("Ki", [](int row) { return row / 3.0; }),
                  repeating("Ki relation", {">", "=", "=", "=", "="})});
  expect_refusal(table, "'Ki relation' is >", {at_random, "data.targets=Ki"});

  const Json found = check(table, {at_random, "data.targets=IC50"});
  int samples = 0;
  for (const Json& split : found.at("splits")) samples += split.at("samples").get<int>();
  EXPECT_EQ(samples, kRows);
}

}  // namespace
}  // namespace lockstep::graph
