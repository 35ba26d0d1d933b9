// Boxes as files describe them, before any image has been opened.
#pragma once

#include <array>
#include <map>

#include "data/dataset.h"
#include "data/split_names.h"
#include "formats/file_tree.h"

namespace lockstep::detection {

/// Left, top, width and height.
using Rectangle = std::array<double, 4>;

struct LabelledBox {
  std::string name;  ///< Of its class.
  Rectangle box{};
  std::optional<double> area;  ///< If the file gives one.
  bool crowd = false, difficult = false;
  int64_t label = 0;    ///< The number of its class: first in its file, and then in the model.
  double rotation = 0;  ///< In degrees about its centre, as CVAT gives it.
};

/// Replaces a turned box by the upright one around it.
void make_upright(LabelledBox& labelled);

struct AnnotatedImage {
  File file;  ///< Has only a name if there is a `problem`.
  std::optional<Split> split;
  std::vector<LabelledBox> boxes;
  bool in_shares = false;  ///< The boxes are in shares of the image's sides, not in pixels.
  std::optional<std::string> id;
  bool id_is_text = false;
  std::string coco_file;                 ///< The one that lists it, if any does.
  std::array<int64_t, 2> stated_size{};  ///< Width and height, if the file's coordinates depend on them.
  std::string problem;
};

struct Annotations {
  std::vector<AnnotatedImage> images;
  std::map<int64_t, std::string> categories;  ///< By number, if the files number them.
  bool is_result = false;                     ///< lockstep wrote it.
  std::vector<Unread> unread;
};

/// Finds the images that annotations name.
class ImageIndex {
 public:
  explicit ImageIndex(const std::vector<File>& files);
  ImageIndex(const ImageIndex&) = delete;
  ImageIndex& operator=(const ImageIndex&) = delete;
  ~ImageIndex() = default;

  /// The image that the annotation file `near` means by `wanted`: a path or, with `any_ending`, a stem.
  [[nodiscard]] AnnotatedImage find(std::string wanted, const std::string& near, bool any_ending) const;

 private:
  [[nodiscard]] const std::vector<const File*>& candidates(const std::string& stem, const std::string& wanted,
                                                           const std::string& near) const;

  std::vector<File> images_;
  std::map<std::string, std::vector<const File*>> by_stem_;
  // Frames of many videos may share a stem. Those are also listed under "FOLDER/STEM", for each folder above them.
  std::map<std::string, std::vector<const File*>> by_folder_and_stem_;
};

/// Gives a problem to images that several annotations have found.
void mark_shared_images(std::vector<AnnotatedImage>& images);

/// Refuses two numbered classes that have the same name, if both have boxes.
void refuse_shared_class_names(const Annotations& annotations, const std::string& file);

bool has_ending(const File& file, std::string_view ending);

/// The words of each line of a text file.
std::vector<std::vector<std::string>> read_words(const File& file);

/// Each line that is not blank, without the spaces around it.
std::vector<std::string> read_lines(const File& file);

struct BoxReading {
  std::string format;
  std::optional<fs::path> images;
  int64_t voc_origin;
  bool labelled, legacy;  ///< As in `DataRequest`.
};

/// Recognises the layout at `root` and reads it. Unlabelled, that is any images, or those that a COCO file lists.
Annotations read_annotations(const fs::path& root, const BoxReading& reading);

// The layouts. Each gives no images if `files` are not in its format.
Annotations read_coco(const fs::path& root, const std::vector<File>& files, const BoxReading& reading);
Annotations read_voc(const fs::path& root, const std::vector<File>& files, const BoxReading& reading);
Annotations read_yolo(const fs::path& root, const std::vector<File>& files, const BoxReading& reading);

}  // namespace lockstep::detection
