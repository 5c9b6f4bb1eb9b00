// Lets the Python tests check Sluice against other readers and writers. Each line of input is:
//
//   SPACE INPUT OUTPUT GHOSTS, and per axis: START EXTENT and an entry of the axis order
//
// The program reads that box of the array "u" into that layout, and dumps the memory to
// OUTPUT.memory. It then saves the array as OUTPUT, and prints that name. The output is compressed
// if its name ends with ".gzip.h5". With --simulated-gpu, the space cuda is simulated.

#include <iostream>
#include <sstream>

#include "arrays/mock_view.hpp"
#include "support/simulated_gpu.hpp"

int main(int argc, char** argv) try {
  using namespace sluice;
  if (argc > 1 && argv[1] == std::string_view("--simulated-gpu")) test::SimulatedGpu::install();
  std::optional<ArrayFile> file;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::string space;
    std::string input;
    std::string output;
    std::size_t ghosts = 0;
    words >> space >> input >> output >> ghosts;
    test::Counts start;
    test::Counts extents;
    test::Counts order;
    for (std::uint64_t first = 0; words >> first;) {
      start.push_back(first);
      words >> extents.emplace_back() >> order.emplace_back();
    }
    // The previous file is still open, as in a program that reopens a file.
    file = ArrayFile(input);
    const StoredArray stored = file->only_array();
    const test::MockView view(parse_space(space), stored.type(), extents, order, ghosts);
    read(Stream{}, view.span(), stored.at(start), {});
    test::put_file(output + ".memory", view.image());
    output.ends_with(".gzip.h5") ? test::save_compressed(output, view)
                                 : test::save_one(output, view);
    std::cout << output << std::endl;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
