// Bounding boxes as annotation files describe them, before any image has been opened, and what the readers of the COCO,
// Pascal VOC and YOLO formats share.
#pragma once

#include <array>
#include <map>

#include "data/dataset.h"
#include "data/image_index.h"
#include "data/split_names.h"
#include "formats/file_tree.h"

namespace lockstep::detection {

/// Left, top, width and height.
using Rectangle = std::array<double, 4>;

struct LabelledBox {
  std::string name;  ///< The name of its class.
  Rectangle box{};
  std::optional<double> area;  ///< The object's area, if the file gives one.
  bool crowd = false;          ///< COCO's `iscrowd`.
  bool difficult = false;      ///< Pascal VOC's `difficult`.
  int64_t label = 0;           ///< The number of its class: the file's number at first, and later the model's.
  double rotation = 0;         ///< In degrees about its centre, as CVAT gives it.
};

/// Replaces a rotated box by the axis-aligned box around it.
void make_upright(LabelledBox& labelled);

struct AnnotatedImage {
  File file;  ///< Has only a name if there is a `problem`.
  std::optional<Split> split;
  std::vector<LabelledBox> boxes;
  bool in_shares = false;         ///< The boxes are in fractions of the image's sides, as in YOLO, and not in pixels.
  std::optional<std::string> id;  ///< Its id in a COCO file.
  bool id_is_text = false;
  std::string coco_file;                 ///< The COCO file that lists it, if any does.
  std::array<int64_t, 2> stated_size{};  ///< Width and height, if the file's coordinates depend on them.
  std::string problem;                   ///< Why it cannot be used; empty if it can.
};

struct Annotations {
  std::vector<AnnotatedImage> images;
  std::map<int64_t, std::string> categories;  ///< The names of the classes by their numbers, if the files number them.
  bool is_result = false;  ///< Whether lockstep wrote the file, as the result of `eval` or `predict`.
  std::vector<Unread> unread;
};

/// Sets the `problem` of each image that several annotations claim.
void mark_shared_images(std::vector<AnnotatedImage>& images);

/// Refuses two numbered classes that have the same name, if both have boxes.
void refuse_shared_class_names(const Annotations& annotations, const std::string& file);

/// Whether the file's name ends with `ending`, which is in lower case.
bool has_ending(const File& file, std::string_view ending);

/// The words of each line of a text file.
std::vector<std::vector<std::string>> read_words(const File& file);

/// Each line that is not blank, without the spaces around it.
std::vector<std::string> read_lines(const File& file);

/// The options that the readers need.
struct BoxReading {
  std::string format;
  std::optional<fs::path> images;
  int64_t voc_origin;
  bool labelled, legacy;  ///< As in `DataRequest`.
};

/// Recognises the format at `root` and reads it. Without labels it lists any images, or those that a COCO file names.
Annotations read_annotations(const fs::path& root, const BoxReading& reading);

// One reader per format. Each returns no images if `files` are not in its format.
Annotations read_coco(const fs::path& root, const std::vector<File>& files, const BoxReading& reading);
Annotations read_voc(const fs::path& root, const std::vector<File>& files, const BoxReading& reading);
Annotations read_yolo(const fs::path& root, const std::vector<File>& files, const BoxReading& reading);

}  // namespace lockstep::detection
