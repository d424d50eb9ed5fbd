# Writes tiny data for the tests of slots and forecast into the folder `tiny`.

# Requests whose tags depend on the words around them. Each part ends with a place of its own.
foreach(part IN ITEMS train valid test)
  set(words "")
  set(tags "")
  foreach(index RANGE 39)
    string(APPEND words "fly from  oslo to new york \n" "play new york at ${index}\n"
           "fly to ${part}ville${index}\n")
    string(APPEND tags "O O B-origin O B-goal I-goal\n" "O B-song I-song O B-time\n" "O O B-goal\n")
  endforeach()
  file(WRITE ${tiny}/${part}/seq.in "${words}")
  file(WRITE ${tiny}/${part}/seq.out "${tags}")
endforeach()

# A rising sawtooth, whose changes are 3, 3, 3 and -5.
set(lines "\"Step\",\"Value\"")
foreach(step RANGE 80)
  math(EXPR value "${step} + ${step} % 4 * 2")
  string(APPEND lines "\r\n\"${step}\",${value}")
endforeach()
file(WRITE ${tiny}/series.csv "${lines}")
