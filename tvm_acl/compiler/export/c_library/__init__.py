"""A module as a static C library that needs neither TVM nor C++."""
