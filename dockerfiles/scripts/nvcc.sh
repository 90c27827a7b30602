# Calls nvcc, for ninja, in such a way that the object does not depend on where or when it is compiled.
#
# nvcc puts a hash of the source's real path, and its own process id, into the names of file-local symbols. So it is
# given /dev/null with the source included ahead of it, and the source's name in the recipe as its seed.
folder=$1
shift
for argument do
    shift
    case $argument in
        "$folder"/*.cu) set -- "$@" --frandom-seed="${argument#"$folder"/}" -include "$argument" -x cu /dev/null ;;
        *) set -- "$@" "$argument" ;;
    esac
done
exec nvcc "$@"
