cmake_minimum_required(VERSION 3.10)
project(sample C)
include_directories(include)
add_executable(sample main.c table.c)
