// Tables of images: how their labels are read, and what is refused.
#include "support/data_check.h"

namespace lockstep::classification {
namespace {

class LabelTable : public DataCheck {
 protected:
  LabelTable() : DataCheck({"task=classification", "model={name: resnet10, width: 2}"}) {}

  /// Writes the distinct grey images 0.png, 1.png and so on. They are PGM inside, since a decoder goes by the contents.
  void write_images(int count) {
    for (int number = 0; number < count; ++number) {
      write(fmt::format("{}.png", number), "P5 12 12 255\n" + std::string(144, static_cast<char>(20 + 4 * number)));
    }
  }

  /// Writes a table with this header and these rows, `times` over, and an image for each row in a first column.
  fs::path table_of(const std::string& header, const std::vector<std::string>& rows, int times) {
    const int count = times * static_cast<int>(rows.size());
    write_images(count);
    std::string table = "path," + header + "\n";
    for (int number = 0; number < count; ++number) {
      table += fmt::format("{}.png,{}\n", number, rows[number % rows.size()]);
    }
    return write("labels.csv", table);
  }

  /// Writes this table beside six images, and returns their folder.
  fs::path folder_with(const std::string& table) {
    write_images(6);
    return write("labels.csv", table).parent_path();
  }

  static Json of_training(const Json& found, const char* total) { return found.at("splits").at("train").at(total); }

  const Overrides unsplit{"data.split=none"};
};

TEST_F(LabelTable, IsReadAsPeopleSaveIt) {
  for (const char* table : {
           "path,a,b\n0.png,1,0\n1.png,1,1\n2.png,,-1\n",
           "\ufeffX-rays\r\n\r\nFile "
           "Name;a;b;note\r\n0.png;1,0;0,0;k\r\n;;;\r\n./1.png;1,0;1,0;x\r\n2.png;NA;-1,0;y\r\n",
           "image_id\ta\tb\n0\tyes\tNo\n1\tTRUE\tY\n2\t\t-1\n",
       }) {
    const Json found = check(folder_with(table), unsplit);
    EXPECT_EQ(found.at("classes"), Json::array({"a", "b"})) << table;
    EXPECT_EQ(of_training(found, "class_counts"), Json::array({2, 1})) << table;
  }
}

TEST_F(LabelTable, ABadOneIsNamed) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"path,a,b\n0.png,1,0\n1.png,0,1\n2.png,1,1\n3.png,yse,0\n", "labels.csv:5: 'yse' under 'a' is not 1, 0, -1"},
      {"path,label\n0.png,cat\n1.png,\n", "labels.csv:3: 'label' is empty"},
      {"path,label\n0.png,cat\n9.png,dog\n", "9.png: cannot read"},
      {"path,label\nx.png,cat\ny.png,dog\n", "there is no image 'x.png'"},
      {"path,kind,size\n0.png,cat,3\n1.png,dog,4\n", "set data.label_columns"},
      {"path,label,split\n0.png,cat,train\n1.png,dog,later\n", "its split is 'later'"}};
  for (const auto& [table, cause] : cases) expect_refusal(folder_with(table), cause, unsplit);
}

TEST_F(LabelTable, AmountsAreNotGivenAClassEach) {
  std::vector<std::string> amounts(40);
  for (size_t row = 0; row < amounts.size(); ++row) amounts[row] = fmt::to_string(static_cast<double>(row) / 7);
  expect_refusal(table_of("label", amounts, /*times=*/1), "look like amounts");
}

TEST_F(LabelTable, LabelsMayBeSetApartBySpaces) {
  const std::vector<std::string> cells{"healthy", "scab", "rust", "spot", "scab rust", "rust spot", "scab spot"};
  const Json found = check(table_of("labels", cells, /*times=*/6), unsplit);
  EXPECT_EQ(found.at("multi_label"), true);
  EXPECT_EQ(found.at("classes"), Json::array({"healthy", "rust", "scab", "spot"}));

  EXPECT_EQ(check(table_of("labels", {"polar bear", "sea lion", "fox"}, /*times=*/6)).at("classes"),
            Json::array({"fox", "polar bear", "sea lion"}));
  expect_refusal(table_of("labels", {"apple", "pie", "apple pie"}, /*times=*/6), "data.multi_label");
}

TEST_F(LabelTable, ABlankListOfTagsMeansNone) {
  const Json found = check(table_of("tags", {"crack|rust", "", "rust", "NA"}, /*times=*/5), unsplit);
  EXPECT_EQ(of_training(found, "class_counts"), Json::array({5, 10}));
  EXPECT_EQ(of_training(found, "negative_counts"), Json::array({10, 5}));
}

TEST_F(LabelTable, NoFindingFillsOnlyTheBlanks) {
  const Json found = check(table_of("No Finding,Edema,Support Devices", {"1,,1", ",1,0"}, /*times=*/4), unsplit);
  EXPECT_EQ(of_training(found, "class_counts"), Json::array({4, 4}));
  EXPECT_EQ(of_training(found, "negative_counts"), Json::array({4, 4}));
}

TEST_F(LabelTable, ClassesThatDifferOnlyInSpellingNeedTheKey) {
  const fs::path table = table_of("label", {"tumour", "Tumour", "normal"}, /*times=*/6);
  expect_refusal(table, "may be one class or two");
  EXPECT_EQ(check(table, {"data.classes=[normal,tumour,Tumour]"}).at("classes").size(), 3);
}

TEST_F(LabelTable, ListsMayBeAsPythonPrintsThem) {
  const std::vector<std::string> cells{"['dent']", "['deep rust']", "\"['dent', 'deep rust']\"", "[]"};
  const Json found = check(table_of("labels", cells, /*times=*/2), unsplit);
  EXPECT_EQ(found.at("classes"), Json::array({"deep rust", "dent"}));
  EXPECT_EQ(of_training(found, "class_counts"), Json::array({4, 4}));
}

TEST_F(LabelTable, ASlipForAColumnOfGroupsIsNamed) {
  const fs::path table =
      table_of("label,Patients", {"a,0", "b,0", "a,1", "b,1", "a,2", "b,2", "a,3", "b,3"}, /*times=*/1);
  expect_refusal(table, "has no column 'Patient'; did you mean 'Patients'?", {"data.group=Patient"});
}

TEST_F(LabelTable, ABlankColumnOfLabelsIsNamed) {
  expect_refusal(table_of("label", {""}, /*times=*/8), "'label', is blank in every row");
}

TEST_F(LabelTable, AStrayCellIsNotMadeAClass) {
  const auto expect_stray = [&](const std::string& first, const std::string& second, const std::string& stray) {
    std::vector<std::string> cells(21, stray);
    for (size_t row = 0; row < 20; ++row) cells[row] = row % 2 == 0 ? first : second;
    expect_refusal(table_of("label", cells, /*times=*/1), "labels.csv:22: only this row has the class '" + stray + "'");
  };
  expect_stray("0", "1", "?");
  expect_stray("cat", "dog", "cta");
}

}  // namespace
}  // namespace lockstep::classification
