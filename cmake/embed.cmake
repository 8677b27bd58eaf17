# A script that writes OUTPUT, a C file that holds the text of every file in FOLDER.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*)
set(entries "")
foreach(name ${names})
  file(READ ${FOLDER}/${name} text)
  # Comments and spaces would only make the library larger.
  string(REGEX REPLACE "//[^\n]*" "" text "${text}")
  # Only directives keep their own lines. Meanwhile a backquote stands for those line ends.
  string(REPLACE "\\\n" " " text "${text}")
  string(REGEX REPLACE "(#[^\n]*)\n" "`\\1`" text "${text}")
  string(REGEX REPLACE "[ \n]+" " " text "${text}")
  string(REGEX REPLACE " ?`[ `]*" "\n" text "${text}")
  string(REGEX REPLACE "([,;{}(]) " "\\1" text "${text}")
  string(REGEX REPLACE " (=|==|[+]=|[*<]|&&|[|][|]) " "\\1" text "${text}")
  # To the preprocessor, 0xE+1 would be one number.
  string(REGEX REPLACE "([^E]) ([-+?:/>%&|]|[-*<>!|]=|<<|>>) ([A-Za-z0-9_(])" "\\1\\2\\3" text "${text}")
  string(REGEX REPLACE "[)] ([{A-Za-z])" ")\\1" text "${text}")
  string(REGEX REPLACE "([ ;{}])(for|if) [(]" "\\1\\2(" text "${text}")
  string(REPLACE "\\" "\\\\" text "${text}")
  string(REPLACE "\"" "\\\"" text "${text}")
  string(REPLACE "\n" "\\n\"\n\"" text "${text}")
  string(APPEND entries "{\"${name}\",\n\"${text}\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"backends/opencl/sources.h\"\n\n"
  "const ulna_gpu_source ulna_gpu_sources[] = {\n${entries}{0, 0},\n};\n")
