#include "core/config/reference.h"

#include <fmt/ranges.h>

#include "core/text.h"

namespace lockstep {
namespace {

/// One entry of the reference. It stands for all the declarations of a key that read the same.
struct ReferenceEntry {
  const Declaration* option;
  std::vector<std::string> tasks;  ///< Empty if every task has it.
  std::vector<std::string> kinds;  ///< The models, optimizers or steps that have it; empty if all do.
};

/// The values that an option takes, in words.
std::string values_in_words(const Declaration& option) {
  std::string values = option.type;
  if (!option.rule.choices.empty()) {
    values = option.rule.text;
  } else if (!option.rule.text.empty()) {
    values += ", " + option.rule.text;
  }
  return values + (option.on_resume == OnResume::kRefuse ? "." : ". May change on resume.");
}

bool read_the_same(const Declaration& a, const Declaration& b) {
  return a.key == b.key && a.default_text == b.default_text && a.doc == b.doc &&
         values_in_words(a) == values_in_words(b);
}

/// How many kinds there are to choose from, at the innermost choice that this option depends on.
size_t count_kinds(const Declaration& option, const std::vector<Declaration>& all) {
  const auto selector = std::ranges::find_if(all, [&](const Declaration& other) {
    return other.key == option.only_for.back().key && task_of(other) == task_of(option);
  });
  return selector == all.end() ? 0 : selector->rule.choices.size();
}

/// An entry for each option of each task, with the kinds that share it.
std::vector<ReferenceEntry> merge_kinds(const std::vector<Declaration>& options) {
  std::vector<ReferenceEntry> entries;
  for (const Declaration& option : options) {
    const std::string task = task_of(option);
    auto entry = std::ranges::find_if(entries, [&](const ReferenceEntry& other) {
      return read_the_same(*other.option, option) && task_of(*other.option) == task;
    });
    if (entry == entries.end()) {
      entry = entries.insert(entries.end(), {.option = &option});
      if (!task.empty()) entry->tasks.push_back(task);
    }

    const bool has_kind = option.only_for.size() > (task.empty() ? 0 : 1);
    if (has_kind) entry->kinds.push_back(option.only_for.back().kind);
  }

  for (ReferenceEntry& entry : entries) {
    if (!entry.kinds.empty() && entry.kinds.size() == count_kinds(*entry.option, options)) entry.kinds.clear();
  }
  return entries;
}

/// Joins the entries that differ only in their task.
std::vector<ReferenceEntry> merge_tasks(const std::vector<ReferenceEntry>& by_task) {
  std::vector<ReferenceEntry> entries;
  for (const ReferenceEntry& entry : by_task) {
    const auto same = std::ranges::find_if(entries, [&](const ReferenceEntry& other) {
      return read_the_same(*other.option, *entry.option) && other.kinds == entry.kinds;
    });
    if (same == entries.end()) {
      entries.push_back(entry);
    } else {
      std::ranges::copy(entry.tasks, std::back_inserter(same->tasks));
    }
  }
  return entries;
}

/// The section that a key is listed under. It is empty for single keys at the top, such as `seed`.
std::string section_of(const Declaration& option) {
  const bool is_single = option.key.find_first_of(".[") == std::string::npos && option.type != "a list";
  return is_single ? "" : split_words(option.key, ".[")[0];
}

/// A table for each section.
std::string tables_of_task(const std::vector<ReferenceEntry>& entries, const std::string& task) {
  std::map<std::string, std::string> rows_by_section;
  for (const ReferenceEntry& entry : entries) {
    const Declaration& option = *entry.option;
    if (task_of(option) != task) continue;

    const std::string kinds = entry.kinds.empty() ? "" : fmt::format("For {}. ", fmt::join(entry.kinds, ", "));
    rows_by_section[section_of(option)] += fmt::format("| `{}` | `{}` | {}{} | {} |\n", option.key, option.default_text,
                                                       kinds, option.doc, values_in_words(option));
  }

  std::string text;
  for (const auto& [section, rows] : rows_by_section) {
    if (!section.empty()) text += fmt::format("\n### {}{}\n", section, task.empty() ? "" : " (" + task + ")");
    text += "\n| Key | Default | Meaning | Takes |\n|---|---|---|---|\n" + rows;
  }
  return text;
}

}  // namespace

std::string task_of(const Declaration& option) {
  const bool has_task = !option.only_for.empty() && option.only_for[0].key == "task";
  return has_task ? option.only_for[0].kind : "";
}

std::string options_as_text(const std::vector<Declaration>& options) {
  std::string text;
  for (const auto& [option, tasks, kinds] : merge_tasks(merge_kinds(options))) {
    text += fmt::format("{} = {}", option->key, option->default_text);
    if (!tasks.empty()) text += fmt::format("  [task {}]", fmt::join(tasks, ", "));
    if (!kinds.empty()) text += fmt::format("  [{}]", fmt::join(kinds, ", "));
    text += fmt::format("\n    {}\n    Takes {}\n", option->doc, values_in_words(*option));
  }
  return text;
}

std::string options_as_markdown(const std::vector<Declaration>& options) {
  const std::vector<ReferenceEntry> entries = merge_kinds(options);
  std::string text =
      "# Options\n\nThis page is the output of `lockstep options --markdown`. It lists the keys that every task has, "
      "and then each task's own.\n\n## Every task\n";
  text += tables_of_task(entries, /*task=*/"");

  std::set<std::string> tasks;
  for (const ReferenceEntry& entry : entries) tasks.insert(entry.tasks.begin(), entry.tasks.end());
  for (const std::string& task : tasks)
    text += fmt::format("\n## The task {}\n{}", task, tables_of_task(entries, task));
  return text;
}

}  // namespace lockstep
