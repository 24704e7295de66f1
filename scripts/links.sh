#!/usr/bin/env bash
# links.sh PAGE...: checks that each relative link in these Markdown pages leads to a file, and to a heading
# if it names one.
set -euo pipefail

anchors() { sed -n 's/^##* //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'; }

status=0
for page; do
    for link in $(grep -oP '\]\(\K[^): *]+(?=\))|^\[[a-z]+\]: \K\S+' "$page"); do
        file=${link%%#*}
        file=$(dirname "$page")/${file:-$(basename "$page")}
        if [ ! -e "$file" ] || { [[ $link == *#* ]] && ! grep -qx -- "${link#*#}" <(anchors "$file"); }; then
            echo "$page: broken link to $link" >&2
            status=1
        fi
    done
done
exit $status
