// No call renames two files at once, but one link can be switched. So for a moment both paths become links that lead
// through a third:
//
//   m.xml -> .regraft-XXXXXX/now/m.xml        .regraft-XXXXXX/now -> old, and then new
//   m.bin -> .regraft-XXXXXX/now/m.bin
#include "regraft/io/file_pair.h"

#include <array>
#include <cerrno>
#include <cstdlib>
#include <ranges>
#include <vector>

#include "regraft/core/error.h"

namespace regraft {
namespace {

namespace fs = std::filesystem;

class PairSwitch {
 public:
  PairSwitch(const NewFile& model, const NewFile& weights) : files_{&weights, &model} {
    std::string name = model.destination.parent_path() / ".regraft-XXXXXX";
    if (!mkdtemp(name.data())) throw fs::filesystem_error("mkdtemp", {errno, std::generic_category()});
    stage_ = name;
  }
  PairSwitch(const PairSwitch&) = delete;
  PairSwitch& operator=(const PairSwitch&) = delete;
  ~PairSwitch() {
    std::error_code ignored;
    if (!holds_output_) fs::remove_all(stage_, ignored);
  }

  void run() {
    for (const char* side : {"old", "new"}) fs::create_directory(stage_ / side);
    for (const NewFile* file : files_) file->place(staged("new", *file));
    // Whoever may read the files must get through.
    std::error_code ignored;
    fs::permissions(stage_, fs::status(stage_ / "new").permissions(), ignored);
    const bool has_links = fs::exists(files_[1]->destination) && prepare_links();
    try {
      has_links ? switch_by_links() : switch_by_moves();
    } catch (const fs::filesystem_error&) {
      for (const auto& [from, to] : std::views::reverse(undo_)) fs::rename(from, to);
      holds_output_ = false;
      throw;
    }
    if (has_links) replace_links();
    holds_output_ = false;
  }

 private:
  fs::path staged(const char* side, const NewFile& file) const { return stage_ / side / file.destination.filename(); }

  // Changes nothing outside the stage. False on a file system without links.
  bool prepare_links() {
    try {
      fs::create_directory(stage_ / "links");
      fs::create_symlink("old", stage_ / "now");
      fs::create_symlink("new", stage_ / "next");
      for (const NewFile* file : files_) {
        const fs::path& path = file->destination;
        fs::create_symlink(stage_.filename() / "now" / path.filename(), staged("links", *file));
        if (!fs::exists(path)) continue;
        fs::is_symlink(path) ? fs::create_symlink(fs::canonical(path), staged("old", *file))
                             : fs::create_hard_link(path, staged("old", *file));
      }
      return true;
    } catch (const fs::filesystem_error& error) {
      if (error.code() == std::errc::no_space_on_device) throw;
      // A rename between two names of one file would do nothing.
      for (const NewFile* file : files_) fs::remove(staged("old", *file));
      return false;
    }
  }

  void switch_by_links() {
    holds_output_ = true;
    for (const NewFile* file : files_) {
      const fs::path old = staged("old", *file);
      const fs::path link = staged("links", *file);
      fs::rename(link, file->destination);
      undo_.push_back(fs::exists(old) ? Move{old, file->destination} : Move{file->destination, link});
    }
    fs::rename(stage_ / "next", stage_ / "now");
  }

  void replace_links() const {
    for (const NewFile* file : std::views::reverse(files_)) {
      std::error_code error;
      fs::rename(staged("new", *file), file->destination, error);
      require(!error, "it is written, but {} remains a link into {}: {}", file->destination.string(), stage_.string(),
              error.message());
    }
  }

  // The model is the first to go and the last to come, so it is never beside other weights.
  void switch_by_moves() {
    holds_output_ = true;
    const auto move = [&](const fs::path& from, const fs::path& to) {
      fs::rename(from, to);
      undo_.push_back({to, from});
    };
    for (const NewFile* file : std::views::reverse(files_)) {
      if (fs::exists(file->destination)) move(file->destination, staged("old", *file));
    }
    for (const NewFile* file : files_) move(staged("new", *file), file->destination);
  }

  struct Move {
    fs::path from;
    fs::path to;
  };

  // The weights, then the model.
  std::array<const NewFile*, 2> files_;
  fs::path stage_;
  std::vector<Move> undo_;
  // The stage has the only copy of a file, or a path leads through it.
  bool holds_output_ = false;
};

}  // namespace

void replace_pair(const NewFile& model, const NewFile& weights) { PairSwitch(model, weights).run(); }

}  // namespace regraft
