#pragma once

namespace regraft::cli {

// The whole command line. It reports errors itself, and returns the exit status.
int main(int argc, char** argv);

}  // namespace regraft::cli
