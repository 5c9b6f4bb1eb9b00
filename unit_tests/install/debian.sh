#!/usr/bin/env bash
# ci/fresh-debian runs this script in a bare system, with the packages and consumer/ beside the
# script.
set -euxo pipefail
here=$(dirname "$0")
apt_get() { sudo DEBIAN_FRONTEND=noninteractive apt-get -y -qq --no-install-recommends "$@"; }

apt_get install "$here"/sluice_*.deb
head -c 100003 /dev/urandom >in.bin
sluice read in.bin --output copy.bin
cmp in.bin copy.bin
sluice bench --suite read --space host --size 64k,1M --file-size 16M --duration 0.01 --out a.json
# Runs as root, so that Python leaves bytecode which the package's removal must clean up.
sudo sluice-report plot a.json --out report
compgen -G 'report/*.svg'

apt_get install g++ cmake make
cmake -S "$here/consumer" -B consumer -DWAY=find_package -DWITH_KOKKOS=ON
cmake --build consumer
for program in pointers views; do
  # Running either program twice restores the original bytes.
  "consumer/$program"
  if cmp -s out.bin copy.bin; then exit 1; fi
  mv out.bin in.bin
  "consumer/$program"
  mv out.bin in.bin
  cmp in.bin copy.bin
done

apt_get install "linux-headers-$(dpkg --print-architecture)"
apt_get install "$here"/sluice-dkms_*.deb
[[ $(sudo dkms status sluice) == *": installed"* ]]
module=$(compgen -G '/lib/modules/*/updates/dkms/sluice.ko*')
[[ $(sudo modinfo --field name "$module") == sluice ]]

apt_get purge sluice sluice-dkms
[[ -z $(find /usr /var/lib/dkms -iname '*sluice*') ]]
